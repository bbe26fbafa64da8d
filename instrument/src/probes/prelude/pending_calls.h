/* A measured call that may lead to MPI pushes its site, a `__vali_call`, on the thread's list of pending calls.
 * The runtime keeps the head of that list, so that all units share it. This caches its address. */
static __thread struct __vali_call **__vali_known __attribute__((__unused__));
OUTLINED struct __vali_call **__vali_find_pending(void) {
  static __thread struct __vali_call *__without_runtime;
  return __vali_u.runtime ? __vali_known = __vali_u.runtime->pending() : &__without_runtime;
}
INLINE struct __vali_call **__vali_pending(void) {
  return __builtin_expect(!__vali_known, 0) ? __vali_find_pending() : __vali_known;
}

/* A site in its caller's frame, with the head of the list that it is on. */
struct __vali_pushed {
  struct __vali_call call;
  struct __vali_call **latest;
};

/* A checksum, by which a site that `longjmp` left on the list is known once its memory has been overwritten. */
INLINE unsigned long __vali_check(const struct __vali_call *__call) {
  return ~((unsigned long)__call ^ (unsigned long)__call->previous << 7);
}

/* The `id` of a pending call that stands for a tail call. Its `caller` is the site of that tail call. */
enum { __vali_handed_over = 0x7fffffff };

/* Called on entry to a function, with the hashes of its key and of its name. Gives the site of the call that
 * entered it, if measured code made that call directly, and clears the site's hash so that it is found only
 * once. In C++, the calls among the arguments are still pending, so the site may not be the latest.
 * It must not be inlined, since the compiler does not see that pushes in assembly change the list. */
OUTLINED __attribute__((__no_sanitize_address__)) const struct __vali_call *
__vali_entered(struct __vali_call **__latest, unsigned long __key, unsigned long __name) {
  struct __vali_call *__call = *__latest;
  const struct __vali_call *__caller;
  int __left;
  if (__builtin_expect(__call && __call->id == __vali_handed_over, 0) && __call->check == __vali_check(__call)) {
    if (__call->callee == __key || __call->callee == __name)
      return __call->callee = 0, *__latest = __call->previous, __call->caller;
    __call = __call->previous;
  }
  __caller = __call ? __call->caller : 0;
  for (__left = 64; __call && __left && __call->check == __vali_check(__call); __call = __call->previous, __left--) {
    if (__call->caller != __caller) break;
    if (__call->callee == __key || __call->callee == __name) return __call->callee = 0, __call;
  }
  return 0;
}

/* These push a site and pop it again. `__number` is that of the call within the unit. */
INLINE void __vali_push_inlined(struct __vali_pushed *__site, struct __vali_call **__latest,
                                const struct __vali_call *__caller, unsigned long __callee, unsigned __number) {
  struct __vali_call *__call = &__site->call;
  __call->caller = __caller, __call->callee = __callee, __call->id = __vali_u.base + __number;
  __call->previous = *__latest, __call->check = __vali_check(__call);
  __site->latest = __latest, *__latest = __call;
}
INLINE void __vali_pop_inlined(struct __vali_pushed *__site) { *__site->latest = __site->call.previous; }

/* The same as functions. For clang they also hide that the site's address escapes, since it makes no jump of a
 * tail call after that. The site is off the list again by then. */
OUTLINED void __vali_push_outlined(NOESCAPE struct __vali_pushed *__site, struct __vali_call **__latest,
                                   const struct __vali_call *__caller, unsigned long __callee, unsigned __number) {
  __vali_push_inlined(__site, __latest, __caller, __callee, __number);
}
OUTLINED void __vali_pop_outlined(NOESCAPE struct __vali_pushed *__site) { __vali_pop_inlined(__site); }
