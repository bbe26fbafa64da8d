/* A probe in assembly calls this with its bits and the index of its mask on the stack, below the red zone. It
 * saves every register that `__vali_miss` may change; that function uses no vector register. `ret $144` drops
 * the two arguments and the 128 bytes by which the probe stepped over the red zone. */
__asm__(".pushsection .text\n"
        "__vali_detour:\n"
        "push %rbp; mov %rsp, %rbp; and $-16, %rsp\n"
        "push %rax; push %rcx; push %rdx; push %rsi; push %rdi; push %r8; push %r9; push %r10; push %r11; push %r11\n"
        "mov 16(%rbp), %edi; mov 24(%rbp), %esi; call __vali_miss\n"
        "pop %r11; pop %r11; pop %r10; pop %r9; pop %r8; pop %rdi; pop %rsi; pop %rdx; pop %rcx; pop %rax\n"
        "leave; ret $144\n"
        ".popsection");
