/* Writes the *stack file* beside the trace of a process that has got a fatal signal: the frames of the thread
 * that got it, and what libc or an exception has to say. vali turns the addresses into lines later. A part of
 * `process.c`.
 *
 * The file is a series of strings, each ended by a zero byte, whose first letter says what follows:
 *
 *   V  the version of the format
 *   E  the mangled type of the C++ exception that is being handled
 *   T  the text of that exception, or what libc printed before it aborted
 *   F  a frame in a measured module: the address in its file, that file's length and time, and its path
 *   S  a frame in any other module: the name of its function, which may be empty
 *
 * All of this runs in a signal handler, perhaps with a damaged heap, so it allocates nothing. */
#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <ucontext.h>
#include <unwind.h>

#include <sys/stat.h>

enum { MAX_FRAMES = 128, MAX_CRASH_TEXT = 1000 };

/* Null if the process has no trace. */
static const char *stack_file_path;
static char stack_file[1 << 15];
static size_t stack_file_length;

/* Adds a string to the file's contents, if there is room for all of it. */
__attribute__((format(printf, 1, 2))) static void add_string(const char *format, ...) {
  size_t room = sizeof stack_file - stack_file_length;
  va_list values;
  va_start(values, format);
  int length = vsnprintf(stack_file + stack_file_length, room, format, values);
  va_end(values);
  if (length >= 0 && (size_t)length < room) stack_file_length += length + 1;
}

/* Where glibc keeps the message of a failed assertion or heap check, for debuggers. */
extern struct {
  unsigned size;
  char text[];
} *__abort_msg __attribute__((weak));

typedef struct {
  void *methods;
  const char *name;
} cxx_type;

/* A `std::exception_ptr`. The padding makes C return it through memory, as C++ does. */
typedef struct {
  void *object, *padding[2];
} cxx_exception_pointer;

/* These exist in a program that has libstdc++, and the first also with libc++. */
extern const cxx_type *__cxa_current_exception_type(void) __attribute__((weak));
extern cxx_exception_pointer cxx_current_exception(void) __asm__("_ZSt17current_exceptionv") __attribute__((weak));
extern const cxx_type cxx_standard_exception __asm__("_ZTISt9exception") __attribute__((weak));
extern _Bool cxx_catches(const cxx_type *handler, const cxx_type *thrown, void **object, unsigned outer) __asm__(
    "_ZNK10__cxxabiv117__class_type_info10__do_catchEPKSt9type_infoPPvj") __attribute__((weak));

/* The text of the current exception, if that is a string or a `std::exception`. Otherwise it is null. */
static const char *exception_text(const cxx_type *type) {
  void *object = cxx_current_exception ? cxx_current_exception().object : NULL;
  if (!object) return NULL;
  if (strcmp(type->name, "PKc") == 0 || strcmp(type->name, "Ss") == 0 || starts_with(type->name, "NSt7__cxx1112basic_stringIc"))
    return *(const char **)object;
  if (!cxx_catches || !&cxx_standard_exception || !cxx_catches(&cxx_standard_exception, type, &object, 1)) return NULL;
  /* `what` follows the two destructors in the table of virtual methods. */
  const char *(**methods)(void *) = *(void **)object;
  return methods[2](object);
}

static void add_abort_reason(void) {
  const cxx_type *type = __cxa_current_exception_type ? __cxa_current_exception_type() : NULL;
  if (&__abort_msg && __abort_msg) {
    add_string("T%.*s", MAX_CRASH_TEXT, __abort_msg->text);
  } else if (type) {
    /* gcc marks the name of a type that is local to its file with a star. */
    add_string("E%s", type->name + (*type->name == '*'));
    const char *what = exception_text(type);
    if (what) add_string("T%.*s", MAX_CRASH_TEXT, what);
  }
}

static void add_frame(uintptr_t address) {
  if (!is_measured(address)) {
    Dl_info info;
    int is_named = dladdr1 && dladdr1((void *)address, &info, NULL, 0) && info.dli_sname;
    add_string("S%s", is_named ? info.dli_sname : "");
    return;
  }
  module_search search = {(void *)address};
  dl_iterate_phdr(find_modules, &search);
  const char *name = search.holder.dlpi_name;
  static char path[PATH_MAX];
  struct stat file;
  /* The kernel knows the absolute path of an open file. */
  int descriptor = name ? open(*name ? name : "/proc/self/exe", O_PATH | O_CLOEXEC) : -1;
  char link[sizeof "/proc/self/fd/2147483647"];
  snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
  int length = descriptor >= 0 && fstat(descriptor, &file) == 0 ? readlink(link, path, sizeof path) : -1;
  if (descriptor >= 0) close(descriptor);
  if (length > 0)
    add_string("F%lu %lld %lld.%09ld %.*s", (unsigned long)(address - search.holder.dlpi_addr), (long long)file.st_size,
               (long long)file.st_mtim.tv_sec, file.st_mtim.tv_nsec, length, path);
  else
    add_string("S");
}

/* The callback of `_Unwind_Backtrace`. `count` is how many frames have been added. */
static _Unwind_Reason_Code visit_frame(struct _Unwind_Context *frame, void *count) {
  int is_interrupted = 0, *added = count;
  uintptr_t address = _Unwind_GetIPInfo(frame, &is_interrupted);
  /* The frames before the interrupted one are the signal handler's. */
  if (!*added && !is_interrupted) return _URC_NO_REASON;
  /* A return address may already belong to the line after the call. */
  if (address) add_frame(address - !is_interrupted);
  return ++*added < MAX_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static void add_frames(void) {
  int count = 0;
  _Unwind_Backtrace(visit_frame, &count);
}

static void save_stack_file(void) {
  int descriptor = open(stack_file_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor < 0) return;
  if (write(descriptor, stack_file, stack_file_length) != (ssize_t)stack_file_length) unlink(stack_file_path);
  close(descriptor);
}

/* The thread that writes the file, or 0, and whether it has finished. */
static long stack_writer;
static int is_stack_written;
/* Where that thread goes on if it faults again, as it may on a damaged stack. */
static sigjmp_buf after_fault;

/* Runs `step`, and abandons it if it gets a fatal signal. */
static void attempt(void (*step)(void)) {
  if (sigsetjmp(after_fault, 1)) return;
  sigset_t faults;
  sigemptyset(&faults);
  sigaddset(&faults, SIGSEGV);
  sigaddset(&faults, SIGBUS);
  sigset_t blocked;
  pthread_sigmask(SIG_UNBLOCK, &faults, &blocked);
  step();
  pthread_sigmask(SIG_SETMASK, &blocked, NULL);
}

/* Adds the frames. After a call through a bad pointer there is no code to unwind, so on x86-64 the interrupted
 * state is set back to the call meanwhile. */
static void add_stack(const siginfo_t *info, ucontext_t *interrupted) {
#ifdef __x86_64__
  greg_t *registers = interrupted->uc_mcontext.gregs, next = registers[REG_RIP], top = registers[REG_RSP];
  if (info->si_signo == SIGSEGV && info->si_code > 0 && (greg_t)info->si_addr == next && is_readable((void *)top)) {
    registers[REG_RIP] = *(greg_t *)top - 1;
    registers[REG_RSP] = top + sizeof(greg_t);
  }
  attempt(add_frames);
  registers[REG_RIP] = next;
  registers[REG_RSP] = top;
#else
  attempt(add_frames);
#endif
}

/* Writes the file for the first fatal signal of the process. Other threads that crash meanwhile wait for that,
 * for a while, since they would end the process. A file that can't be written is left out. */
static void write_stack_file(const siginfo_t *info, void *context) {
  if (!stack_file_path || __atomic_load_n(&is_stack_written, __ATOMIC_ACQUIRE)) return;
  long thread = syscall(SYS_gettid), writer = 0;
  if (!__atomic_compare_exchange_n(&stack_writer, &writer, thread, 0, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) {
    if (writer == thread) siglongjmp(after_fault, 1);
    for (int waited = 0; waited < 5000 && !__atomic_load_n(&is_stack_written, __ATOMIC_ACQUIRE); waited++) poll(NULL, 0, 1);
    return;
  }
  add_string("V%d", STACK_FILE_VERSION);
  add_stack(info, context);
  if (info->si_signo == SIGABRT) attempt(add_abort_reason);
  attempt(save_stack_file);
  __atomic_store_n(&is_stack_written, 1, __ATOMIC_RELEASE);
}
