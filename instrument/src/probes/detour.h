/* Where a probe in assembly goes, with its bits and its word on the stack, below the red zone.
 * `__vali_miss` uses no vector register. */
__asm__(".pushsection .text\n"
        "__vali_detour:\n"
        "push %rbp; mov %rsp, %rbp; and $-16, %rsp\n"
        "push %rax; push %rcx; push %rdx; push %rsi; push %rdi; push %r8; push %r9; push %r10; push %r11; push %r11\n"
        "mov 16(%rbp), %edi; mov 24(%rbp), %esi; call __vali_miss\n"
        "pop %r11; pop %r11; pop %r10; pop %r9; pop %r8; pop %rdi; pop %rsi; pop %rdx; pop %rcx; pop %rax\n"
        "leave; ret $144\n"
        ".popsection");
