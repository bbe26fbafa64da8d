/* What probes need besides the ABI. It is valid C89 and C++98, and follows the unit's definition. */

/* The place of a def among the `count` that can reach a use, or the spare one after them. */
INLINE unsigned __vali_among(unsigned __def, unsigned __count) { return __def < __count ? __def : __count; }

/* Until the unit is registered, and where no runtime was found, these do nothing. */
INLINE unsigned __vali_batch(unsigned __id) { return __vali_u.runtime ? __vali_u.runtime->batch(__id) : 0; }
INLINE unsigned __vali_frame(void) { return __vali_u.runtime ? __vali_u.runtime->frame() : 0; }
INLINE void __vali_use(unsigned __batch, unsigned __id) { __vali_u.runtime->use(__batch, __id); }
INLINE void __vali_step(unsigned __frame, unsigned __kind, unsigned __id) {
  if (__vali_u.runtime) __vali_u.runtime->step(__frame, __kind, __id);
}
INLINE void __vali_announce(const struct __vali_call *__caller, unsigned __id, unsigned __def) {
  if (__vali_u.runtime) __vali_u.runtime->announce(__caller, __id, __def);
}
INLINE int __vali_taken(int __result) {
  if (__vali_u.runtime) __vali_u.runtime->check_taken();
  return __result;
}
INLINE void __vali_restart(unsigned __id, unsigned __def) {
  if (__vali_u.runtime) __vali_u.runtime->restart(__id, __def);
}

/* Where this thread keeps its latest pending call. */
static __thread struct __vali_call **__vali_known __attribute__((__unused__));
static __attribute__((__noinline__, __unused__)) struct __vali_call **__vali_find_pending(void) {
  static __thread struct __vali_call *__own;
  return __vali_u.runtime ? __vali_known = __vali_u.runtime->pending() : &__own;
}
INLINE struct __vali_call **__vali_pending(void) {
  return __builtin_expect(!__vali_known, 0) ? __vali_find_pending() : __vali_known;
}

INLINE unsigned long __vali_check(const struct __vali_call *__call) {
  return ~((unsigned long)__call ^ (unsigned long)__call->previous << 7);
}

INLINE void __vali_push(struct __vali_call *__call, const struct __vali_call *__caller, unsigned long __callee,
                        unsigned __id) {
  struct __vali_call **__latest = __vali_pending();
  __call->caller = __caller, __call->callee = __callee, __call->id = __id, __call->previous = *__latest;
  __call->check = __vali_check(__call);
  *__latest = __call;
}

INLINE void __vali_pop(struct __vali_call *__call) { *__vali_pending() = __call->previous; }

/* The `id` of a pending call that stands for a tail call. Its `caller` is that call itself. */
enum { __vali_handed_over = 0x7fffffff };

/* The call that entered a function of one of these names, if measured code made it directly. In C++,
 * calls among its arguments are still pending, so it may not be the latest. */
static __inline__ __attribute__((__unused__, __no_sanitize_address__)) const struct __vali_call *
__vali_entered(unsigned long __key, unsigned long __name) {
  struct __vali_call *__call = *__vali_pending();
  const struct __vali_call *__caller;
  int __left;
  if (__builtin_expect(__call && __call->id == __vali_handed_over, 0) && __call->check == __vali_check(__call)) {
    if (__call->callee == __key || __call->callee == __name)
      return __call->callee = 0, __vali_pop(__call), __call->caller;
    __call = __call->previous;
  }
  __caller = __call ? __call->caller : 0;
  for (__left = 64; __call && __left && __call->check == __vali_check(__call); __call = __call->previous, __left--) {
    if (__call->caller != __caller) break;
    if (__call->callee == __key || __call->callee == __name) return __call->callee = 0, __call;
  }
  return 0;
}

INLINE void __vali_set_cell(unsigned __cell) {
  if (__builtin_expect(!__vali_u.cells[__cell], 0)) *(volatile unsigned char *)&__vali_u.cells[__cell] = 1;
}
