/* The slow path of a probe; see `masks.rs`. It sets the cells that `__bits` stand for in the mask `__word`, and
 * clears those bits. The cells are set at once, so that they are in the trace however the process ends.
 * Threads race here by design: cells are only set and bits only cleared, so a stale value only costs time. */
static __attribute__((__noinline__, __used__, __cold__, __nothrow__, __no_instrument_function__, __no_sanitize_thread__,
                      __no_profile_instrument_function__ MISS_ATTRIBUTES)) void
__vali_miss(int, int) __asm__("__vali_miss");
static void __vali_miss(int __word, int __bits) {
  volatile unsigned char *__cells = __vali_u.cells;
  const int *__first = __vali_entries + __vali_starts[__word], *__end = __vali_entries + __vali_starts[__word + 1];
  const int *__at, *__needed;
  for (__at = __first; __at < __end; __at += 2)
    if (__at[0] & __bits) __cells[__at[1]] = 1;
  __atomic_fetch_and(__vali_missing + __word, ~__bits, __ATOMIC_RELAXED);
  /* Bring the guards that wait for these cells up to date. The fence makes sure that, of two threads which set
   * a guard's last two cells, at least one sees the other's. */
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  for (__at = __first; __at < __end; __at += 2) {
    if (__at[0]) continue;
    __bits = 0;
    for (__needed = __vali_entries + __vali_starts[__at[1]]; __needed < __vali_entries + __vali_starts[__at[1] + 1];
         __needed += 2)
      if (!__cells[__needed[1]]) __bits |= __needed[0];
    __atomic_fetch_and(__vali_missing + __at[1], __bits, __ATOMIC_RELAXED);
  }
}

/* Under ThreadSanitizer, probes call these, so that it doesn't report their races on masks and cells. */
static __attribute__((__noinline__, __unused__, __no_sanitize_thread__)) void __vali_unseen(int __word, int __bits) {
  if (__vali_missing[__word] & __bits) __vali_miss(__word, __bits);
}
static __attribute__((__noinline__, __unused__, __no_sanitize_thread__)) void __vali_set_unseen(unsigned __cell) {
  if (!__vali_u.cells[__cell]) __vali_u.cells[__cell] = 1;
}

/* Always true, but the compiler knows that only in a fast path whose guard has checked the cells of the function
 * with this first cell. If it inlines that function there, it can drop the function's probes. */
static __attribute__((__const__, __nothrow__, __unused__, __no_instrument_function__, OPAQUE)) int
__vali_is_set(int __number) {
  __asm__("" : "=r"(__number) : "0"(1), "r"(__number), "r"(__vali_missing));
  return __number;
}
