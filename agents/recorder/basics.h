/* The recorder is linked into a variant of the user's program, and logs the memory that chosen calls use.
   `unit/state/recorder.rs` joins its files into one source, which must be both C and C++. It is never delivered.

   This file has what the others share. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

typedef uint64_t Word;

/* Starts the definition of the symbol `name`. In the source it is `defined_name`, which clashes with no header. */
#define DEFINE(result, name, parameters)                                                 \
  result defined_##name parameters __asm__(#name) __attribute__((visibility("default"))); \
  result defined_##name parameters

/* The linker sends the program's calls of these functions to the recorder, and gives the real ones these names. */
void *copy_bytes(void *, const void *, size_t) __asm__("__real_memmove");
void *fill_bytes(void *, int, size_t) __asm__("__real_memset");
int compare_bytes(const void *, const void *, size_t) __asm__("__real_memcmp");

/* While this is set, the thread's allocations are the recorder's own. */
static __thread int is_recorder_busy;

/* How memory is used. `MAY_CHANGE` is for memory that a library may write, which shows only if its bytes change. `FILL` is
   for a buffer that MPI fills, perhaps only in part: it is a result, and the test needs its earlier contents too. */
enum { READ, WRITE, MAY_CHANGE, FILL };
static void note_access(Word address, Word length, int access);

static Word hash_of(Word value) { return (value * 0x9E3779B97F4A7C15u) >> 24; }

/* Zeroed memory that costs nothing until it is used. `sharing` says whether a child process shares it. */
static void *reserve(size_t bytes, int sharing) {
  void *memory = mmap(0, bytes, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) abort();
  return memory;
}

/* A record of the log, which `unit/state/log.rs` reads. It is a list of words: a mark, its length, and its contents. */
typedef struct {
  Word *words;
  size_t length;
} Record;

#define RECORD_MARK 0x5641544553544131u
#define MAX_RECORD_BYTES (256u << 20)
enum { SURVEYED_CALL, BEFORE_CALL, AFTER_CALL };

static void put(Record *record, Word word) { record->words[record->length++] = word; }

/* Adds a count of bytes, and those bytes up to the end of a word. */
static void put_bytes(Record *record, const void *bytes, size_t length) {
  put(record, length);
  copy_bytes(record->words + record->length, bytes, length);
  record->length += (length + 7) / 8;
}

static Record start_record(Word kind) {
  Record record = {(Word *)reserve(MAX_RECORD_BYTES, MAP_PRIVATE), 0};
  put(&record, RECORD_MARK);
  put(&record, 0);
  put(&record, kind);
  return record;
}

/* All ranks append to one file, so each record is written with one call. */
static void write_record(Record *record) {
  const char *path = getenv("VALI_STATE_LOG");
  const int file = path ? open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600) : -1;
  record->words[1] = record->length;
  if (file >= 0 && (write(file, record->words, 8 * record->length) < 0 || close(file))) abort();
  munmap(record->words, MAX_RECORD_BYTES);
}
