/* The helpers for the copies of tail calls; see `tail_calls.rs`. */

/* For each test of the depth, the highest stack address at which this thread has made it. Stacks grow down. */
static __thread unsigned long __vali_highest[DEPTH_TESTS];

static __attribute__((__noinline__, __cold__, __nothrow__)) int __vali_is_below(unsigned __test, unsigned long __here) {
  if (__here < __vali_highest[__test]) return 1;
  __vali_highest[__test] = __here;
  return 0;
}

/* Whether the stack is more than 16 KB deeper than it has been at this test. */
INLINE int __vali_is_deep(unsigned __test) {
  unsigned long __here;
  READ_STACK_POINTER;
  /* Above the highest address, the difference wraps around and is large too. */
  if (__builtin_expect(__vali_highest[__test] - __here <= 16384, 1) || !__vali_is_below(__test, __here)) return 0;
  /* This keeps the compiler from merging the call in the copy with the one that has probes after it. */
  __asm__ __volatile__("");
  return 1;
}

/* A tail call gives up its caller's frame, so its chain of calls is kept here instead. Each chain is kept once,
 * for all threads, and only as far as a trace holds it. */
struct __vali_kept {
  struct __vali_call call;
  struct __vali_kept *next;
};
static struct __vali_kept *__vali_buckets[64], __vali_pool[64];
static unsigned __vali_pooled;

static __attribute__((__unused__, __no_sanitize_address__, __no_sanitize_thread__)) const struct __vali_call *
__vali_keep(unsigned __id, const struct __vali_call *__caller, int __length) {
  struct __vali_kept **__bucket, *__kept;
  unsigned __index;
  __caller = __caller && __length > 1 ? __vali_keep(__caller->id, __caller->caller, __length - 1) : 0;
  __bucket = __vali_buckets + (__id + ((unsigned long)__caller >> 4)) % 64;
  for (__kept = __atomic_load_n(__bucket, __ATOMIC_SEQ_CST); __kept; __kept = __kept->next)
    if (__kept->call.id == __id && __kept->call.caller == __caller) return &__kept->call;
  __index = __atomic_fetch_add(&__vali_pooled, 1, __ATOMIC_RELAXED);
  __kept = __index < 64 ? __vali_pool + __index : (struct __vali_kept *)__builtin_malloc(sizeof *__kept);
  if (!__kept) return 0;
  __kept->call.id = __id, __kept->call.caller = __caller, __kept->next = 0;
  while (!__atomic_compare_exchange_n(__bucket, &__kept->next, __kept, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)) {
  }
  return &__kept->call;
}

/* Leaves the site of a tail call for the callee, which takes it off the list of pending calls. */
static __attribute__((__noinline__, __unused__, __no_sanitize_address__)) void
__vali_hand_over(struct __vali_call **__latest, const struct __vali_call *__caller, unsigned long __callee,
                 unsigned __number) {
  static __thread struct __vali_call __handed;
  struct __vali_call *__previous = *__latest;
  if (__previous && __previous->id == __vali_handed_over) __previous = __previous->previous;
  __handed.caller = __vali_keep(__vali_u.base + __number, __caller, 3);
  __handed.callee = __callee, __handed.id = __vali_handed_over, __handed.previous = __previous;
  __handed.check = __vali_check(&__handed);
  *__latest = &__handed;
}
