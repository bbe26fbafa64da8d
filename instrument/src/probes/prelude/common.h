/* The helpers that every unit's probes need. Like all files here but the C++ of `call_guard.h`, it compiles
 * as C89 and as C++98, with GNU extensions. In the prelude it comes after the runtime's ABI and the
 * definition of `__vali_u`. `prelude.rs` replaces the names in capitals. */

/* The index of a def's cell among the `count` cells of a use. A def outside them gets the spare cell at the end. */
INLINE unsigned __vali_among(unsigned __def, unsigned __count) { return __def < __count ? __def : __count; }

/* These forward to the runtime. They do nothing until the unit is registered, or if no runtime was found.
 * `__vali_use` needs no test, since it is called only with a batch that the runtime gave. */
OUTLINED unsigned __vali_batch(unsigned __id) { return __vali_u.runtime ? __vali_u.runtime->batch(__id) : 0; }
INLINE unsigned __vali_frame(void) { return __vali_u.runtime ? __vali_u.runtime->frame() : 0; }
INLINE void __vali_use(unsigned __batch, unsigned __id) { __vali_u.runtime->use(__batch, __id); }
INLINE void __vali_step(unsigned __frame, unsigned __kind, unsigned __id) {
  if (__vali_u.runtime) __vali_u.runtime->step(__frame, __kind, __id);
}
INLINE void __vali_announce(const struct __vali_call *__caller, unsigned __id, unsigned __def, unsigned __function) {
  if (__vali_u.runtime) __vali_u.runtime->announce(__caller, __id, __def, __function);
}
INLINE int __vali_taken(int __result) {
  if (__vali_u.runtime) __vali_u.runtime->check_taken();
  return __result;
}
OUTLINED void __vali_restart(unsigned __id, unsigned __def) {
  if (__vali_u.runtime) __vali_u.runtime->restart(__id, __def);
}

/* Says what the source shows of a buffer of the call `id`. An older runtime lacks the function, so it is not in the
 * runtime's table. */
static void __vali_describe(unsigned, unsigned, unsigned, unsigned) __attribute__((__weakref__("__vali_describe_buffer")));
OUTLINED void __vali_buffer(unsigned __id, unsigned __side, unsigned __number, unsigned __room) {
  if (__vali_describe) __vali_describe(__id, __side, __number, __room);
}

/* Sets a cell without a mask. Reading it first spares threads from contending for its cache line. */
INLINE void __vali_set_cell(unsigned __cell) {
  if (__builtin_expect(!__vali_u.cells[__cell], 0)) *(volatile unsigned char *)&__vali_u.cells[__cell] = 1;
}

/* The same for a def's cell, outside loops, where inlining it would only cost compile time. */
OUTLINED void __vali_set_among(unsigned __first, unsigned __def, unsigned __count) {
  __vali_set_cell(__first + __vali_among(__def, __count));
}
