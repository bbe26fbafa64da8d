/* Wrappers that give measured code other clocks, so that whatever a program prints about time comes out
 * differently. A part of `process.c`.
 *
 * Each clock starts from another origin and runs faster. Besides, every reading of any clock makes all of them
 * jump ahead by a random amount, so ratios of intervals change too. No clock ever goes back. Times are in
 * nanoseconds. */
#include <time.h>

#include <sys/resource.h>
#include <sys/time.h>
#include <sys/times.h>

#define MILLISECOND 1000000ll
#define SECOND (1000 * MILLISECOND)
#define HOUR (3600 * SECOND)
#define DAY (24 * HOUR)
#define YEAR (365 * DAY)

typedef struct {
  /* How much faster than real time the clocks run on the slowest rank, without their jumps. */
  int64_t speed;
  int64_t shortest_jump;
  /* How far the calendar is set back, and the other clocks ahead. An earlier date makes a deadline that no
   * wrapper translates pass at once, where a later one would make the program hang. */
  int64_t calendar_shift, uptime_shift;
} clock_disguise;

static const clock_disguise clock_disguises[] = {
    [1] = {30000, 1300 * MILLISECOND, 23 * YEAR + 160 * DAY + 11 * HOUR + 1753 * SECOND, 41 * DAY + 4567 * SECOND},
    [2] = {40, 12 * MILLISECOND, 7 * YEAR + 250 * DAY + 5 * HOUR + 2477 * SECOND, 3 * DAY + 8765 * SECOND},
    [3] = {1, 0, 7 * YEAR + 250 * DAY + 5 * HOUR + 2477 * SECOND, 3 * DAY + 8765 * SECOND}};

/* At this level the clocks run slower instead, by this factor, so that a rate which is really 0.00 changes. */
enum { SLOW_LEVEL = 3, SLOWDOWN = 2000 };

/* From 1 to 3, or 0 if the process is not disguised. */
static int disguise_level;
/* The speed and the shortest jump of this rank's clocks. */
static int64_t clock_speed, shortest_jump;
static uint64_t jump_seed;
/* The real clocks when the disguise began. */
static int64_t start_uptime, start_date;
/* These are shared by all threads: the real time that had passed at the latest reading, how many readings there
 * have been, the sum of all jumps, and what the calendar has skipped besides. */
static int64_t latest_reading, reading_count, jumped, calendar_skipped;
/* What this thread has last read from a calendar clock, and from a clock that counts from boot. */
static __thread int64_t latest_date, latest_uptime;

static int64_t from_timespec(struct timespec time) { return time.tv_sec * SECOND + time.tv_nsec; }
static struct timespec to_timespec(int64_t time) { return (struct timespec){time / SECOND, time % SECOND}; }
static int64_t from_timeval(struct timeval time) { return time.tv_sec * SECOND + time.tv_usec * 1000; }
static struct timeval to_timeval(int64_t time) { return (struct timeval){time / SECOND, time % SECOND / 1000}; }
static int64_t smaller(int64_t left, int64_t right) { return left < right ? left : right; }
static int64_t larger(int64_t left, int64_t right) { return left > right ? left : right; }

static int64_t read_real_clock(clockid_t clock) {
  struct timespec time = {0};
  clock_gettime(clock, &time);
  return from_timespec(time);
}

/* The value of the first of `names` that is set, or 0. The names end with a null. */
static int first_number(const char *const *names) {
  for (; *names; names++)
    if (getenv(*names)) return atoi(getenv(*names));
  return 0;
}

/* Reads the level from the environment, starts the clocks, and gives whether the process is disguised. */
static int choose_disguise(void) {
  int level = first_number((const char *[]){"VALI_DISGUISE", NULL});
  if (level < 1 || level > SLOW_LEVEL) return 0;
  int rank = first_number((const char *[]){"PMI_RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "SLURM_PROCID", NULL});
  int size = first_number((const char *[]){"PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS", NULL});
  /* The last rank seems the slowest at level 1, and the first at level 2. So one level names another rank than
   * a real run does. */
  int64_t last_rank = larger(larger(size - 1, rank), 1);
  int64_t position = larger(level == 1 ? rank : last_rank - rank, 0);
  clock_speed = clock_disguises[level].speed * (last_rank + 7 * position) / last_rank;
  shortest_jump = clock_disguises[level].shortest_jump * (last_rank + 7 * position) / last_rank;
  jump_seed = (uint64_t)rank << 40 | (uint64_t)level << 32;
  start_uptime = read_real_clock(CLOCK_MONOTONIC);
  start_date = read_real_clock(CLOCK_REALTIME);
  disguise_level = level;
  return 1;
}

/* A real interval at the speed of the disguised clocks. It stops growing long before it would overflow. */
static int64_t sped_up(int64_t interval) {
  return smaller(interval, 50 * YEAR / clock_speed) * clock_speed / (disguise_level == SLOW_LEVEL ? SLOWDOWN : 1);
}

/* `scale` times a random factor between 1 and 64, which exceeds x about once in x draws. It uses integers, so
 * that the program's floating-point exceptions stay as they are. The generator is SplitMix64. */
static int64_t heavy_tailed(int64_t scale, uint64_t draw) {
  uint64_t bits = (jump_seed + draw) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return smaller(scale, YEAR / 64) / (1024 + (int64_t)(bits >> 32) % (63 * 1024)) * (64 * 1024);
}

/* Makes the clocks jump, and gives the sum of all jumps so far. */
static int64_t jump(void) {
  int64_t passed = read_real_clock(CLOCK_MONOTONIC) - start_uptime;
  int64_t interval = larger(passed - __atomic_exchange_n(&latest_reading, passed, __ATOMIC_RELAXED), 0);
  int64_t reading = __atomic_fetch_add(&reading_count, 1, __ATOMIC_RELAXED);
  /* A share of the whole run changes even a percentage that is really 0.00. That share shrinks as readings
   * add up, so that their sum stays of the order of the run. */
  int64_t share_of_run = sped_up(passed) / (32 + reading);
  int64_t length = heavy_tailed(shortest_jump + share_of_run, 2 * reading) + heavy_tailed(sped_up(interval) / 4, 2 * reading + 1);
  if (__atomic_load_n(&jumped, __ATOMIC_RELAXED) > 15 * YEAR) length = 0;
  return __atomic_add_fetch(&jumped, length, __ATOMIC_SEQ_CST);
}

/* The disguised time since the disguise began. */
static int64_t disguised_elapsed(void) { return jump() + sped_up(read_real_clock(CLOCK_MONOTONIC) - start_uptime); }

static int64_t disguised_uptime(void) {
  return latest_uptime = start_uptime + clock_disguises[disguise_level].uptime_shift + disguised_elapsed();
}

/* The processor time that stands for `real`. `share` tells user time from system time. */
static int64_t disguised_processor_time(int64_t real, int share) { return sped_up(real) + jump() / share; }

enum { USER_SHARE = 2, SYSTEM_SHARE = 5 };

/* The month and the day of the month of a date, counted from March and from 0. `gmtime_r` would take a lock,
 * and clocks are read in signal handlers. This holds from 1968 to 2100. */
static div_t month_and_day(int64_t date) {
  enum { DAYS_FROM_MARCH_1968 = 671, DAYS_IN_FOUR_YEARS = 1461 };
  int day_of_year = (4 * (date / DAY + DAYS_FROM_MARCH_1968) + 3) % DAYS_IN_FOUR_YEARS / 4;
  int month = (5 * day_of_year + 2) / 153;
  return (div_t){.quot = month, .rem = day_of_year - (153 * month + 2) / 5};
}

/* Whether two dates have the same month, day of the month, weekday, or hour on a clock of twelve. */
static int share_a_field(int64_t left, int64_t right) {
  div_t left_day = month_and_day(left), right_day = month_and_day(right);
  return left_day.quot == right_day.quot || left_day.rem == right_day.rem || left / DAY % 7 == right / DAY % 7 ||
         left / HOUR % 12 == right / HOUR % 12;
}

/* The disguised time since 1970. It skips the hours that would be printed in part like the real date. */
static int64_t disguised_date(void) {
  int64_t unskipped = larger(start_date - clock_disguises[disguise_level].calendar_shift, 0) + disguised_elapsed();
  int64_t skipped = __atomic_load_n(&calendar_skipped, __ATOMIC_SEQ_CST);
  while (share_a_field(unskipped + skipped, start_date))
    if (__atomic_compare_exchange_n(&calendar_skipped, &skipped, skipped + HOUR, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
      skipped += HOUR;
  return latest_date = unskipped + skipped;
}

static int is_calendar(clockid_t clock) { return clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE || clock == CLOCK_TAI; }

/* The clocks of other processes and threads have negative ids. */
static int counts_processor_time(clockid_t clock) {
  return clock < 0 || clock == CLOCK_PROCESS_CPUTIME_ID || clock == CLOCK_THREAD_CPUTIME_ID;
}

static int64_t disguised_clock(clockid_t clock) {
  if (counts_processor_time(clock)) return disguised_processor_time(read_real_clock(clock), USER_SHARE);
  return is_calendar(clock) ? disguised_date() : disguised_uptime();
}

WRAPPER(int, clock_gettime, clockid_t clock, struct timespec *time) {
  int error = real_clock_gettime(clock, time);
  if (!error) *time = to_timespec(disguised_clock(clock));
  return error;
}

WRAPPER(int, timespec_get, struct timespec *time, int base) {
  int result = real_timespec_get(time, base);
  if (result == TIME_UTC) *time = to_timespec(disguised_date());
  return result;
}

WRAPPER(int, gettimeofday, struct timeval *time, void *zone) {
  int error = real_gettimeofday(time, zone);
  if (!error && time) *time = to_timeval(disguised_date());
  return error;
}

WRAPPER(time_t, time, time_t *place) {
  time_t seconds = disguised_date() / SECOND;
  if (place) *place = seconds;
  return seconds;
}

WRAPPER(clock_t, clock, void) { return disguised_clock(CLOCK_PROCESS_CPUTIME_ID) / (SECOND / CLOCKS_PER_SEC); }

WRAPPER(clock_t, times, struct tms *used) {
  int64_t tick = SECOND / sysconf(_SC_CLK_TCK);
  if (used && real_times(used) != (clock_t)-1) {
    used->tms_utime = disguised_processor_time(used->tms_utime * tick, USER_SHARE) / tick;
    used->tms_stime = disguised_processor_time(used->tms_stime * tick, SYSTEM_SHARE) / tick;
    used->tms_cutime = disguised_processor_time(used->tms_cutime * tick, USER_SHARE) / tick;
    used->tms_cstime = disguised_processor_time(used->tms_cstime * tick, SYSTEM_SHARE) / tick;
  }
  return disguised_uptime() / tick;
}

/* The counts of memory, page faults and the like grow with the readings, so that their differences change too. */
WRAPPER(int, getrusage, int who, struct rusage *usage) {
  int error = real_getrusage(who, usage);
  if (error) return error;
  usage->ru_utime = to_timeval(disguised_processor_time(from_timeval(usage->ru_utime), USER_SHARE));
  usage->ru_stime = to_timeval(disguised_processor_time(from_timeval(usage->ru_stime), SYSTEM_SHARE));
  long extra = disguise_level * 7 + __atomic_load_n(&reading_count, __ATOMIC_RELAXED);
  long *counts[] = {&usage->ru_minflt,  &usage->ru_majflt, &usage->ru_inblock,
                    &usage->ru_oublock, &usage->ru_nvcsw,  &usage->ru_nivcsw};
  for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) *counts[i] = *counts[i] * 3 + extra;
  /* This is in kilobytes, and a program may print it in gigabytes. */
  usage->ru_maxrss = usage->ru_maxrss * 3 + heavy_tailed(1200000, 0) / 8 + 1100000 + smaller(extra, 1000) * 1100;
  return 0;
}

#define SECONDS_CLOCK(name) \
  WRAPPER(double, name, void) { return (double)disguised_uptime() / SECOND; }
SECONDS_CLOCK(MPI_Wtime)
SECONDS_CLOCK(omp_get_wtime)

#define RESOLUTION(name) \
  WRAPPER(double, name, void) { return real_##name() * clock_speed; }
RESOLUTION(MPI_Wtick)
RESOLUTION(omp_get_wtick)

WRAPPER(int, clock_getres, clockid_t clock, struct timespec *resolution) {
  int error = real_clock_getres(clock, resolution);
  if (!error && resolution) *resolution = to_timespec(sped_up(from_timespec(*resolution)));
  return error;
}

/* The clocks of `std::chrono` count nanoseconds, but for the system clock of libc++. */
WRAPPER(int64_t, steady_clock, void) { return disguised_uptime(); }
WRAPPER(int64_t, system_clock, void) { return disguised_date(); }
WRAPPER(int64_t, libcxx_system_clock, void) { return disguised_date() / 1000; }

/* The real time at which to give up waiting for the disguised `deadline`. A program makes a deadline by adding
 * a delay to what it has just read, so it waits for that delay as it would without the disguise. A long delay
 * may be a multiple of a disguised interval, so it passes at the speed of the disguised clocks. */
static struct timespec real_deadline(clockid_t clock, const struct timespec *deadline) {
  int is_valid = deadline->tv_sec >= 0 && deadline->tv_nsec >= 0 && deadline->tv_nsec < SECOND;
  if (!is_valid || deadline->tv_sec > 200 * YEAR / SECOND) return *deadline;
  int64_t latest = counts_processor_time(clock) ? 0 : is_calendar(clock) ? latest_date : latest_uptime;
  int64_t delay = larger(from_timespec(*deadline) - (latest ? latest : disguised_clock(clock)), 0);
  return to_timespec(read_real_clock(clock) + smaller(delay, larger(2 * SECOND, delay / clock_speed)));
}

/* A translated deadline that lasts until the end of the block. A null deadline stays null. */
#define REAL_DEADLINE(clock, deadline) ((deadline) ? (struct timespec[]){real_deadline(clock, deadline)} : NULL)

#define TIMED_WAIT(name)                                                \
  WRAPPER(int, name, void *object, const struct timespec *deadline) {   \
    return real_##name(object, REAL_DEADLINE(CLOCK_REALTIME, deadline)); \
  }
TIMED_WAIT(pthread_mutex_timedlock)
TIMED_WAIT(pthread_rwlock_timedrdlock)
TIMED_WAIT(pthread_rwlock_timedwrlock)
TIMED_WAIT(sem_timedwait)
TIMED_WAIT(mtx_timedlock)

#define CLOCKED_WAIT(name)                                                             \
  WRAPPER(int, name, void *object, clockid_t clock, const struct timespec *deadline) { \
    return real_##name(object, clock, REAL_DEADLINE(clock, deadline));                 \
  }
CLOCKED_WAIT(pthread_mutex_clocklock)
CLOCKED_WAIT(pthread_rwlock_clockrdlock)
CLOCKED_WAIT(pthread_rwlock_clockwrlock)
CLOCKED_WAIT(sem_clockwait)

/* A condition variable doesn't tell which clock it uses, so this takes the clock that is nearer the deadline. */
static clockid_t clock_of_deadline(const struct timespec *deadline) {
  int64_t date = latest_date ? latest_date : disguised_date(), uptime = latest_uptime ? latest_uptime : disguised_uptime();
  return llabs(deadline->tv_sec - date / SECOND) < llabs(deadline->tv_sec - uptime / SECOND) ? CLOCK_REALTIME : CLOCK_MONOTONIC;
}

WRAPPER(int, pthread_cond_timedwait, void *condition, void *mutex, const struct timespec *deadline) {
  return real_pthread_cond_timedwait(condition, mutex, REAL_DEADLINE(clock_of_deadline(deadline), deadline));
}

WRAPPER(int, cnd_timedwait, void *condition, void *mutex, const struct timespec *deadline) {
  return real_cnd_timedwait(condition, mutex, REAL_DEADLINE(CLOCK_REALTIME, deadline));
}

WRAPPER(int, pthread_cond_clockwait, void *condition, void *mutex, clockid_t clock, const struct timespec *deadline) {
  return real_pthread_cond_clockwait(condition, mutex, clock, REAL_DEADLINE(clock, deadline));
}

WRAPPER(int, pthread_timedjoin_np, pthread_t thread, void **result, const struct timespec *deadline) {
  return real_pthread_timedjoin_np(thread, result, REAL_DEADLINE(CLOCK_REALTIME, deadline));
}

WRAPPER(int, pthread_clockjoin_np, pthread_t thread, void **result, clockid_t clock, const struct timespec *deadline) {
  return real_pthread_clockjoin_np(thread, result, clock, REAL_DEADLINE(clock, deadline));
}

WRAPPER(int, clock_nanosleep, clockid_t clock, int flags, const struct timespec *time, struct timespec *left) {
  return real_clock_nanosleep(clock, flags, flags & TIMER_ABSTIME ? REAL_DEADLINE(clock, time) : time, left);
}

/* The timed waits of libstdc++'s `std::future`. */
#define FUTEX_WAIT(name, clock)                                                                                        \
  WRAPPER(_Bool, name, void *self, unsigned *word, unsigned value, _Bool is_timed, long seconds, long nanoseconds) {   \
    struct timespec deadline = {seconds, nanoseconds};                                                                 \
    if (is_timed) deadline = real_deadline(clock, &deadline);                                                          \
    return real_##name(self, word, value, is_timed, deadline.tv_sec, deadline.tv_nsec);                                \
  }
FUTEX_WAIT(futex_wait, CLOCK_REALTIME)
FUTEX_WAIT(steady_futex_wait, CLOCK_MONOTONIC)
#define FUTEX_WAIT_SYMBOL(method) \
  "_ZNSt28__atomic_futex_unsigned_base" method "EPjjbNSt6chrono8durationIlSt5ratioILl1ELl1EEEENS2_IlS3_ILl1ELl1000000000EEEE"

/* The timed wait of libc++'s `std::condition_variable`. */
WRAPPER(void, libcxx_timed_wait, void *self, void *lock, int64_t date) {
  struct timespec deadline = to_timespec(date);
  real_libcxx_timed_wait(self, lock, from_timespec(real_deadline(CLOCK_REALTIME, &deadline)));
}

static const replacement disguised_clocks[] = {
    REPLACE(clock_gettime),
    REPLACE(timespec_get),
    REPLACE(gettimeofday),
    REPLACE(time),
    REPLACE(clock),
    REPLACE(times),
    REPLACE(getrusage),
    REPLACE(MPI_Wtime),
    REPLACE(omp_get_wtime),
    REPLACE(MPI_Wtick),
    REPLACE(omp_get_wtick),
    REPLACE(clock_getres),
    REPLACE_SYMBOL("_ZNSt6chrono3_V212steady_clock3nowEv", steady_clock),
    REPLACE_SYMBOL("_ZNSt6chrono3_V212system_clock3nowEv", system_clock),
    REPLACE_SYMBOL("_ZNSt3__16chrono12steady_clock3nowEv", steady_clock),
    REPLACE_SYMBOL("_ZNSt3__16chrono12system_clock3nowEv", libcxx_system_clock),
    REPLACE(pthread_mutex_timedlock),
    REPLACE(pthread_rwlock_timedrdlock),
    REPLACE(pthread_rwlock_timedwrlock),
    REPLACE(sem_timedwait),
    REPLACE(mtx_timedlock),
    REPLACE(pthread_mutex_clocklock),
    REPLACE(pthread_rwlock_clockrdlock),
    REPLACE(pthread_rwlock_clockwrlock),
    REPLACE(sem_clockwait),
    REPLACE(pthread_cond_timedwait),
    REPLACE(cnd_timedwait),
    REPLACE(pthread_cond_clockwait),
    REPLACE(pthread_timedjoin_np),
    REPLACE(pthread_clockjoin_np),
    REPLACE(clock_nanosleep),
    REPLACE_SYMBOL(FUTEX_WAIT_SYMBOL("19_M_futex_wait_until"), futex_wait),
    REPLACE_SYMBOL(FUTEX_WAIT_SYMBOL("26_M_futex_wait_until_steady"), steady_futex_wait),
    REPLACE_SYMBOL("_ZNSt3__118condition_variable15__do_timed_waitERNS_11unique_lockINS_5mutexEEENS_6chrono10time_point"
                   "INS5_12system_clockENS5_8durationIxNS_5ratioILl1ELl1000000000EEEEEEE",
                   libcxx_timed_wait),
    {NULL}};
