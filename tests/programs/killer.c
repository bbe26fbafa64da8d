/* A library to preload. It kills its process at the KILL_AT'th call that changes a file, halfway through a write. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static int left;

__attribute__((constructor)) static void start(void) {
  left = atoi(getenv("KILL_AT"));
  unsetenv("LD_PRELOAD");
}

static int is_due(void) { return __atomic_sub_fetch(&left, 1, __ATOMIC_RELAXED) == 0; }

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
#define BEFORE(name, parameters, ...) \
  int name parameters {               \
    if (is_due()) raise(SIGKILL);     \
    return REAL(name)(__VA_ARGS__);   \
  }

BEFORE(mkdir, (const char *path, mode_t mode), path, mode)
BEFORE(rename, (const char *from, const char *to), from, to)
BEFORE(unlink, (const char *path), path)
BEFORE(ftruncate64, (int file, off64_t length), file, length)
BEFORE(posix_fallocate, (int file, off_t at, off_t length), file, at, length)

ssize_t pwrite64(int file, const void *bytes, size_t count, off64_t at) {
  if (is_due()) raise(SIGKILL);
  return REAL(pwrite64)(file, bytes, count, at);
}

ssize_t write(int file, const void *bytes, size_t count) {
  if (file > 2 && is_due()) REAL(write)(file, bytes, count / 2), raise(SIGKILL);
  return REAL(write)(file, bytes, count);
}
