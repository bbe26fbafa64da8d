/* Writes the observation log, whose format `src/observations.rs` describes. Each new observation is appended by
 * one system call, so the log is whole however the process ends, and threads and child processes need no lock.
 * Nothing here changes `errno`. A part of `process.c`. */
#include <fcntl.h>

#include <sys/syscall.h>
#include <sys/uio.h>

/* The most bytes of a compared or converted text, and of any field. */
enum { MAX_TEXT = 100, MAX_FIELD = 1024 };

/* The most records of each kind. They add up to 20,000. */
static const unsigned most_observations[] = {
    [COMPARED] = 9000, [COMPARED_NUMBERS] = 7000, [CONVERTED] = 2500, [OPTION] = 700, [VARIABLE] = 300, [OPENED] = 500};
static unsigned observation_counts[sizeof most_observations / sizeof *most_observations];

/* The hashes of the records so far, with linear probing. The limits above keep it from filling. */
enum { LOGGED_SLOTS = 1 << 15 };
static uint64_t logged_hashes[LOGGED_SLOTS];

/* The log's descriptor, or -1 if the process is not observed. */
static int observation_log = -1;

/* Bytes that need not end with a zero. `start` is null for a text that is not to be logged. */
typedef struct {
  const char *start;
  size_t length;
} text;

static const text empty_text = {"", 0};

static text whole_text(const char *string) { return (text){string, string ? strlen(string) : 0}; }

/* Whether an observation of this kind would still be logged. */
static int wants(enum observation_kind kind) {
  return observation_log >= 0 && __atomic_load_n(&observation_counts[kind], __ATOMIC_RELAXED) < most_observations[kind];
}

/* Adds a text and its length to an FNV-1a hash. */
static uint64_t hash_text(uint64_t hash, text field) {
  for (size_t i = 0; i < field.length; i++) hash = (hash ^ (unsigned char)field.start[i]) * 0x100000001b3;
  return (hash ^ (field.length + 256)) * 0x100000001b3;
}

/* Notes a record's hash, and gives whether it is new. */
static int is_new_record(uint64_t hash) {
  hash |= 1;
  for (size_t slot = (hash ^ hash >> 32) >> 1;; slot++) {
    uint64_t *place = &logged_hashes[slot % LOGGED_SLOTS];
    uint64_t held = __atomic_load_n(place, __ATOMIC_RELAXED);
    if (!held && __atomic_compare_exchange_n(place, &held, hash, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) return 1;
    if (held == hash) return 0;
  }
}

/* Appends a record. It calls the kernel directly, which no sanitizer watches and no thread is cancelled in. A
 * record that can't be written is lost, since the program must go on as if it were not observed. */
static void append_record(enum observation_kind kind, int flag, text first, text second) {
  unsigned char head[] = {kind, flag, first.length & 255, first.length >> 8, second.length & 255, second.length >> 8};
  struct iovec parts[] = {{head, sizeof head}, {(void *)first.start, first.length}, {(void *)second.start, second.length}};
  int saved = errno;
  syscall(SYS_writev, observation_log, parts, 3);
  errno = saved;
}

/* Logs an observation, unless it is known or there are enough of its kind. Gives whether it was logged. */
static int observe(enum observation_kind kind, int flag, text first, text second) {
  if (!wants(kind) || !first.start || !second.start || first.length > MAX_FIELD || second.length > MAX_FIELD) return 0;
  if (!is_new_record(hash_text(hash_text(0xcbf29ce484222325 + (kind << 9 | flag << 8), first), second))) return 0;
  __atomic_fetch_add(&observation_counts[kind], 1, __ATOMIC_RELAXED);
  append_record(kind, flag, first, second);
  return 1;
}

/* Opens the log if the environment names one, and gives whether it is open. */
static int open_observation_log(void) {
  const char *path = getenv("VALI_OBSERVE");
  int descriptor = path ? open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666) : -1;
  if (descriptor < 0) return 0;
  /* With a high descriptor, the program's files get their usual ones. And if the program closes the log, none
   * of its files takes the log's place. */
  observation_log = fcntl(descriptor, F_DUPFD_CLOEXEC, 900);
  close(descriptor);
  if (observation_log >= 0) append_record(LOG_START, LOG_VERSION, empty_text, empty_text);
  return observation_log >= 0;
}
