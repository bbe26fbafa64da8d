/* The helpers for OpenMP constructs; see `threads.rs`. The references to OpenMP's functions are weak, since a
 * program whose only directive is `atomic` needs no OpenMP library. */
static int __vali_team_size(void) __attribute__((__weakref__("omp_get_num_threads")));
/* The team's size again, declared `const` so that the compiler moves the call out of a loop. */
static int __vali_same_team_size(void) __attribute__((__weakref__("omp_get_num_threads"), __const__, __nothrow__));
static int __vali_next_team_size(void) __attribute__((__weakref__("omp_get_max_threads")));
static int __vali_level(void) __attribute__((__weakref__("omp_get_level")));
static int __vali_active_level(void) __attribute__((__weakref__("omp_get_active_level")));
static int __vali_ancestor(int) __attribute__((__weakref__("omp_get_ancestor_thread_num")));

INLINE void __vali_set(BOOL *__cell) {
  if (!__atomic_load_n(__cell, __ATOMIC_RELAXED)) __atomic_store_n(__cell, 1, __ATOMIC_RELAXED);
}

INLINE unsigned long __vali_threads(void) { return __vali_team_size ? __vali_team_size() : 1; }

/* Records that a construct ran in a team of two or more. Its cells are in the order of `Load`: team, fewer,
 * more, nested. */
INLINE void __vali_teamed(BOOL *__cells) {
  if (!__atomic_load_n(__cells, __ATOMIC_RELAXED) && __vali_threads() > 1) __vali_set(__cells);
}

/* Records the loads of a parallel construct from inside it, and gives the size of its team. */
static __attribute__((__noinline__, __unused__)) unsigned long __vali_forked(BOOL *__cells) {
  unsigned long __threads = __vali_threads();
  if (__threads > 1) __vali_set(__cells);
  if (__threads > 1 && __vali_active_level() > 1) __vali_set(__cells + 3);
  return __threads;
}

/* Records that a parallel construct was nested, from outside it, once its team is gone. */
INLINE void __vali_joined(BOOL *__cells, unsigned long __threads) {
  if (__threads > 1 && __vali_active_level()) __vali_set(__cells + 3);
}

/* Records whether a construct had fewer or more iterations or sections than threads. */
INLINE void __vali_loaded(BOOL *__cells, unsigned long __pieces, unsigned long __threads) {
  if (__threads < 2) return;
  __vali_set(__cells);
  if (__pieces != __threads) __vali_set(__cells + (__pieces < __threads ? 1 : 2));
}

/* The team's size for a `parallel for` without iterations, in which no thread reports it. 0 if it is unknown. */
INLINE unsigned long __vali_default_team(void) {
  return __vali_active_level && !__vali_active_level() ? __vali_next_team_size() : 0;
}

/* Each thread calls this after a worksharing loop, with the number of iterations that it ran. The runtime adds
 * them up for each loop and team, and gives the sum to the last thread. */
static __attribute__((__noinline__, __unused__)) void __vali_share(BOOL *__cells, unsigned long __share) {
  unsigned long __threads = __vali_threads(), __loop = (unsigned long)__cells;
  int __level, __innermost;
  long __sum;
  if (__threads < 2 || !__vali_u.runtime) return;
  __vali_set(__cells);
  for (__innermost = __vali_level(), __level = 1; __level < __innermost; __level++)
    __loop = (__loop + __vali_ancestor(__level) + 1) * 0x9e3779b97f4a7c15ul;
  __sum = __vali_u.runtime->pieces(__loop, __vali_ancestor(__innermost), (int)__threads, (long)__share);
  if (__sum >= 0) __vali_loaded(__cells, __sum, __threads);
}

/* Publishes a thread's note of a shared variable's latest def. Of the notes since `seen`, the def that is latest
 * in the code wins, whatever the order of the threads. */
INLINE void __vali_merge(unsigned long *__shared, unsigned long __seen, unsigned long __note) {
  unsigned long __now = __atomic_load_n(__shared, __ATOMIC_RELAXED);
  while (__now != __note && (__now == __seen || __now < __note) &&
         !__atomic_compare_exchange_n(__shared, &__now, __note, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
}

/* A task may outlive the calls that led to it, so it takes a copy of them along. */
struct __vali_chain {
  struct __vali_call calls[3];
  int length;
};

INLINE void __vali_pack(struct __vali_chain *__chain, const struct __vali_call *__call) {
  for (__chain->length = 0; __call && __chain->length < 3; __call = __call->caller)
    __chain->calls[__chain->length++].id = __call->id;
}

INLINE const struct __vali_call *__vali_unpack(struct __vali_chain *__chain) {
  const struct __vali_call *__call = 0;
  int __index;
  for (__index = __chain->length; __index--; __call = &__chain->calls[__index]) __chain->calls[__index].caller = __call;
  return __call;
}
