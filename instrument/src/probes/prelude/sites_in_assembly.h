/* `__vali_push_inlined` and `__vali_pop_inlined` for x86-64. The optimiser sees neither a call nor a store in
 * them, so they take far less time to compile. The offsets are those of `struct __vali_pushed`. */
INLINE void __vali_push_assembly(struct __vali_pushed *__site, struct __vali_call **__latest,
                                 const struct __vali_call *__caller, unsigned long __callee, unsigned __number) {
  __asm__ __volatile__ __inline__(
      "mov %2,(%0); mov %3,8(%0); mov %5,%%r11d; add %4,%%r11d; mov %%r11d,16(%0); mov (%1),%%r11; mov %%r11,24(%0);"
      "shl $7,%%r11; xor %0,%%r11; not %%r11; mov %%r11,32(%0); mov %1,40(%0); mov %0,(%1)"
      :
      : "r"(__site), "r"(__latest), "r"(__caller), "r"(__callee), "ri"(__number), "m"(__vali_u.base)
      : "r11");
}
INLINE void __vali_pop_assembly(struct __vali_pushed *__site) {
  __asm__ __volatile__ __inline__("mov 40(%0),%%r10; mov 24(%0),%%r11; mov %%r11,(%%r10)" : : "r"(__site) : "r10", "r11");
}
