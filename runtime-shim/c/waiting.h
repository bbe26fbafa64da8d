/* Waits without hogging a core that another rank needs. Where a host has more ranks than cores, the glue polls
 * in place of each blocking call, and yields between polls. Open MPI has a setting for this; MPICH has none. */

static int yielding;
static __thread unsigned idle_polls;

static void choose_waiting(void) {
#ifndef OPEN_MPI
  const char *asked = getenv("VALI_YIELD"), *ranks = getenv("MPI_LOCALNRANKS");
  cpu_set_t cores;
  if (asked)
    yielding = *asked == '1';
  else if (ranks && sched_getaffinity(getppid(), sizeof cores, &cores) == 0)
    yielding = atoi(ranks) > CPU_COUNT(&cores);
#endif
}

/* Yields the core between two polls, and after many in a row sleeps briefly. */
static void back_off(void) {
  if (++idle_polls < 50)
    sched_yield();
  else
    nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL);
}

/* Logs the outcome of a call that `enum __vali_poll` lists, such as MPI_Test. The program may have work to
 * get back to, so this yields but never sleeps. */
static void log_poll(unsigned poll, int found, const int *indices, int count) {
  if (found) return __vali_succeeded(poll, indices, count);
  __vali_idle();
  if (yielding) sched_yield();
}

/* Set while a call that the glue polls, or that must not block, is inside the library. The hook on UCX's
 * progress function below must not back off then. */
static __thread int polling;

#define POLL(call) ({ polling++; int result_ = (call); polling--; result_; })

/* Calls `wait`, unless the rank is `yielding`. Then it repeats `test` until `ready`. */
#define WAIT(wait, test, ready)                                             \
  ({                                                                        \
    int waited_;                                                            \
    if (!yielding)                                                          \
      waited_ = (wait);                                                     \
    else                                                                    \
      while ((waited_ = POLL(test)) == MPI_SUCCESS && !(ready)) back_off(); \
    waited_;                                                                \
  })

static int wait_for(MPI_Request *request, MPI_Status *status) {
  int done;
  return WAIT(PMPI_Wait(request, status), PMPI_Test(request, &done, status), done);
}

#ifndef OPEN_MPI
/* A blocking collective can't be polled, since it never matches a non-blocking one. MPICH over UCX
 * spins on this function inside them. */
unsigned ucp_worker_progress(void *worker) {
  static unsigned (*real)(void *);
  unsigned (*progress)(void *) = __atomic_load_n(&real, __ATOMIC_RELAXED);
  if (!progress) {
    progress = (unsigned (*)(void *))dlsym(RTLD_NEXT, "ucp_worker_progress");
    if (!progress) progress = (unsigned (*)(void *))dlsym(dlopen("libucp.so.0", RTLD_LAZY), "ucp_worker_progress");
    __atomic_store_n(&real, progress, __ATOMIC_RELAXED);
  }
  unsigned events = progress(worker);
  if (events)
    idle_polls = 0;
  else if (yielding && !polling)
    back_off();
  return events;
}
#endif
