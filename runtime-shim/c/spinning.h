/* Keeps MPICH from spinning through its time slices in MPI_Init and MPI_Finalize. The ranks of a host meet there
 * many times in a loop that calls no function, so where they share cores, that loop is most of a short job's
 * time. Under VALI_PAUSE_SPINNING, a timer interrupts the thread during these two calls, and the thread sleeps
 * if it is still where the last interruption found it. */

#if defined(MPICH) && !defined(I_MPI_VERSION) && (defined(__x86_64__) || defined(__aarch64__))
#include <errno.h>
#include <signal.h>
#include <ucontext.h>
#include <unistd.h>

enum { SPIN_CHECK_NANOSECONDS = 100000, SPIN_PAUSE_NANOSECONDS = 300000, SPIN_LOOP_BYTES = 64 };

/* The kernel's id of the timer, or -1. The timer's calls are made directly, since an older libc has them in librt. */
static volatile int spin_timer = -1;

static void schedule_spin_check(void) {
  struct itimerspec once = {.it_value.tv_nsec = SPIN_CHECK_NANOSECONDS};
  syscall(SYS_timer_settime, spin_timer, 0, &once, NULL);
}

static void check_for_spinning(int signal, siginfo_t *details, void *context) {
  static long last_address;
  int saved_errno = errno;
#ifdef __x86_64__
  long address = ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
#else
  long address = ((ucontext_t *)context)->uc_mcontext.pc;
#endif
  if (labs(address - last_address) < SPIN_LOOP_BYTES)
    nanosleep(&(struct timespec){.tv_nsec = SPIN_PAUSE_NANOSECONDS}, NULL);
  last_address = address;
  schedule_spin_check();
  errno = saved_errno;
}

/* The signal is SIGURG, which is ignored by default, so one that comes late does no harm. A program that handles
 * it is left alone. So is MPICH over any other library than UCX, which may not expect interrupted calls. */
static void start_spin_checks(void) {
  const char *asked = getenv("VALI_PAUSE_SPINNING"), *ranks = getenv("MPI_LOCALNRANKS");
  if (!asked || *asked != '1' || !ranks || atoi(ranks) < 2 || !dlsym(RTLD_DEFAULT, "ucp_worker_create")) return;
  struct sigaction action;
  if (sigaction(SIGURG, NULL, &action) || action.sa_handler != SIG_DFL) return;
  struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGURG};
  /* An older glibc has no public name for the field of the thread, which starts the union. */
  *(pid_t *)&event._sigev_un = syscall(SYS_gettid);
  int timer;
  if (syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer)) return;
  spin_timer = timer;
  action = (struct sigaction){.sa_sigaction = check_for_spinning, .sa_flags = SA_SIGINFO | SA_RESTART};
  sigaction(SIGURG, &action, NULL);
  schedule_spin_check();
}

static void stop_spin_checks(void) {
  if (spin_timer < 0) return;
  syscall(SYS_timer_delete, spin_timer);
  spin_timer = -1;
  signal(SIGURG, SIG_DFL);
}
#else
static void start_spin_checks(void) {}
static void stop_spin_checks(void) {}
#endif
