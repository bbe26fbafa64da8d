/* Wrappers that give measured code other answers about its machine: names, process ids, and the amounts of
 * processors, memory and disk. A module that may act on such an answer keeps the true one. A part of
 * `process.c`. */
#include <pwd.h>

#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

/* Changes every letter and digit of a name of at most `room` bytes. The name keeps its length and its words,
 * and equal names stay equal. */
static void disguise_name(char *name, size_t room) {
  int shift = disguise_level == 1 ? 7 : 3;
  for (char *byte = name; room > 0 && *byte; byte++, room--) {
    if (*byte >= 'a' && *byte <= 'z') *byte = 'a' + (*byte - 'a' + shift) % 26;
    if (*byte >= 'A' && *byte <= 'Z') *byte = 'A' + (*byte - 'A' + shift) % 26;
    if (*byte >= '0' && *byte <= '9') *byte = '0' + (*byte - '0' + shift) % 10;
  }
}

enum { NAME_SIZE = 256 };

/* Puts a disguised copy of `name` in `copy`, which has `NAME_SIZE` bytes. Gives that copy, or null for null. */
static char *disguised_copy(const char *name, char *copy) {
  if (!name) return NULL;
  char disguised[NAME_SIZE];
  snprintf(disguised, sizeof disguised, "%s", name);
  disguise_name(disguised, sizeof disguised);
  /* Another thread may be reading an earlier copy of the same name, so `copy` never holds the true one. */
  return strcmp(copy, disguised) == 0 ? copy : strcpy(copy, disguised);
}

WRAPPER(int, uname, struct utsname *names) {
  int error = real_uname(names);
  if (error) return error;
  char *fields[] = {names->sysname, names->nodename, names->release, names->version, names->machine, names->domainname};
  for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) disguise_name(fields[i], sizeof names->sysname);
  return 0;
}

/* The forms that `_FORTIFY_SOURCE` calls also take the size of the buffer. */
#define NAME_QUERY(query)                                                       \
  WRAPPER(int, query, char *name, size_t room) {                                \
    int error = real_##query(name, room);                                       \
    if (!error) disguise_name(name, room);                                      \
    return error;                                                               \
  }                                                                             \
  WRAPPER(int, __##query##_chk, char *name, size_t room, size_t buffer_size) {  \
    int error = real___##query##_chk(name, room, buffer_size);                  \
    if (!error) disguise_name(name, room);                                      \
    return error;                                                               \
  }
NAME_QUERY(gethostname)
NAME_QUERY(getdomainname)
NAME_QUERY(getlogin_r)

WRAPPER(int, MPI_Get_processor_name, char *name, int *length) {
  int error = real_MPI_Get_processor_name(name, length);
  if (!error) disguise_name(name, *length);
  return error;
}

/* Whether a module only shows host names, and looks up none. */
static int only_shows_hosts(const module_tables *tables) {
  return !imports_any(tables, (const char *[]){"getaddrinfo", "gethostbyname", "gethostbyname2", "gethostbyname_r",
                                               "gethostbyname2_r", "MPI_Comm_spawn", "MPI_Comm_spawn_multiple", NULL});
}

WRAPPER(char *, getlogin, void) {
  static char copy[NAME_SIZE];
  return disguised_copy(real_getlogin(), copy);
}

WRAPPER(struct passwd *, getpwuid, uid_t user) {
  struct passwd *entry = real_getpwuid(user);
  static char copy[NAME_SIZE];
  if (entry) entry->pw_name = disguised_copy(entry->pw_name, copy);
  return entry;
}

WRAPPER(int, getpwuid_r, uid_t user, struct passwd *entry, char *buffer, size_t size, struct passwd **found) {
  int error = real_getpwuid_r(user, entry, buffer, size, found);
  if (!error && *found) disguise_name(entry->pw_name, size);
  return error;
}

WRAPPER(char *, name_variable, const char *variable) {
  static const char *const variables[] = {"USER", "LOGNAME", "HOSTNAME", "HOST"};
  static char copies[sizeof variables / sizeof *variables][NAME_SIZE];
  char *value = real_name_variable(variable);
  for (size_t i = 0; i < sizeof variables / sizeof *variables; i++)
    if (strcmp(variable, variables[i]) == 0) return disguised_copy(value, copies[i]);
  return value;
}

/* Whether a module looks up neither hosts nor users by name. */
static int only_shows_names(const module_tables *tables) {
  return only_shows_hosts(tables) && !imports_any(tables, (const char *[]){"getpwnam", "getpwnam_r", NULL});
}

/* Linux gives out no process id above 2^22, so a signal to a disguised id can't reach another process. */
static pid_t disguised_pid(pid_t pid) { return pid + (1 << 22) + disguise_level * 555555; }

WRAPPER(pid_t, getpid, void) { return disguised_pid(real_getpid()); }
WRAPPER(pid_t, getppid, void) { return disguised_pid(real_getppid()); }

/* Whether a module has the start of a path such as /proc/PID/status among its constants. */
static int names_process_folders(const struct dl_phdr_info *module) {
  for (const ElfW(Phdr) *segment = module->dlpi_phdr; segment < module->dlpi_phdr + module->dlpi_phnum; segment++) {
    if (segment->p_type != PT_LOAD || (segment->p_flags & (PF_R | PF_W)) != PF_R) continue;
    /* This is no call of `memmem`, since AddressSanitizer forbids that to read between constants. */
    const char *start = (const char *)(module->dlpi_addr + segment->p_vaddr);
    for (const char *at = start; at + sizeof "/proc/" <= start + segment->p_filesz; at++)
      if (at[0] == '/' && at[1] == 'p' && at[2] == 'r' && at[3] == 'o' && at[4] == 'c' && (at[5] == 0 || at[6] < 'a' || at[6] > 'z'))
        return 1;
  }
  return 0;
}

/* Whether a module passes process ids to nothing, and gets them from nowhere else. */
static int only_shows_pids(const module_tables *tables) {
  static const char *const users[] = {
      "kill",        "killpg",      "tgkill",  "sigqueue", "fork",    "vfork",   "posix_spawn", "posix_spawnp",
      "system",      "popen",       "syscall", "gettid",   "getpgid", "setpgid", "getpgrp",     "getsid",
      "getpriority", "setpriority", "prlimit", "prlimit64", "prctl",  "ptrace",  "pidfd_open",  "clock_getcpuclockid",
      "sched_getaffinity", "sched_setaffinity", "sched_getparam", "sched_setparam", "sched_getscheduler",
      "sched_setscheduler", "process_vm_readv", "process_vm_writev", NULL};
  return !imports_any(tables, users) && !names_process_folders(tables->module);
}

/* There are more processors, since a program may index an array of that size by the number of a real one. */
static long disguised_processors(long count) { return count > 0 ? count + disguise_level : count; }

/* There is less memory and free disk, since a program may use as much as it is told of. */
static uint64_t disguised_amount(uint64_t amount) { return amount / 16 * (disguise_level == 1 ? 7 : 11); }

#define PROCESSOR_COUNT(name) \
  WRAPPER(int, name, void) { return disguised_processors(real_##name()); }
PROCESSOR_COUNT(omp_get_num_procs)
PROCESSOR_COUNT(get_nprocs)
PROCESSOR_COUNT(get_nprocs_conf)
PROCESSOR_COUNT(libstdcxx_concurrency)
PROCESSOR_COUNT(libcxx_concurrency)

WRAPPER(long, sysconf, int name) {
  long value = real_sysconf(name);
  if (name == _SC_NPROCESSORS_ONLN || name == _SC_NPROCESSORS_CONF) return disguised_processors(value);
  return value > 0 && (name == _SC_PHYS_PAGES || name == _SC_AVPHYS_PAGES) ? (long)disguised_amount(value) : value;
}

/* Whether a module binds nothing to a processor, which would have to exist. */
static int binds_nothing(const module_tables *tables) {
  return !imports_any(tables, (const char *[]){"sched_setaffinity", "pthread_setaffinity_np", "pthread_attr_setaffinity_np", NULL});
}

WRAPPER(int, sysinfo, struct sysinfo *system) {
  int error = real_sysinfo(system);
  if (error) return error;
  system->uptime = disguised_uptime() / SECOND;
  system->totalram = disguised_amount(system->totalram);
  system->freeram = disguised_amount(disguised_amount(system->freeram));
  return 0;
}

/* The file system is larger and has less room, so that the percentage in use changes too. */
#define FILE_SYSTEM_QUERY(name, file, type)                                     \
  WRAPPER(int, name, file path, struct type *sizes) {                           \
    int error = real_##name(path, sizes);                                       \
    if (error) return error;                                                    \
    sizes->f_blocks = sizes->f_blocks * (1 + disguise_level) + 987654321;       \
    sizes->f_bfree = disguised_amount(sizes->f_bfree);                          \
    sizes->f_bavail = disguised_amount(sizes->f_bavail);                        \
    sizes->f_files = sizes->f_files * (1 + disguise_level) + 87654321;          \
    sizes->f_ffree = disguised_amount(sizes->f_ffree);                          \
    return 0;                                                                   \
  }
#define FILE_SYSTEM_QUERIES(type) FILE_SYSTEM_QUERY(type, const char *, type) FILE_SYSTEM_QUERY(f##type, int, type)
FILE_SYSTEM_QUERIES(statfs)
FILE_SYSTEM_QUERIES(statfs64)
FILE_SYSTEM_QUERIES(statvfs)
FILE_SYSTEM_QUERIES(statvfs64)

static const replacement disguised_machine[] = {
    REPLACE(uname, .applies_to = only_shows_hosts),
    REPLACE(gethostname, .applies_to = only_shows_hosts),
    REPLACE(__gethostname_chk, .applies_to = only_shows_hosts),
    REPLACE(getdomainname, .applies_to = only_shows_hosts),
    REPLACE(__getdomainname_chk, .applies_to = only_shows_hosts),
    REPLACE(MPI_Get_processor_name, .applies_to = only_shows_hosts),
    REPLACE(getlogin, .applies_to = only_shows_names),
    REPLACE(getlogin_r, .applies_to = only_shows_names),
    REPLACE(__getlogin_r_chk, .applies_to = only_shows_names),
    REPLACE(getpwuid, .applies_to = only_shows_names),
    REPLACE(getpwuid_r, .applies_to = only_shows_names),
    REPLACE_SYMBOL("getenv", name_variable, .applies_to = only_shows_names),
    REPLACE(getpid, .applies_to = only_shows_pids),
    REPLACE(getppid, .applies_to = only_shows_pids),
    REPLACE(omp_get_num_procs, .applies_to = binds_nothing),
    REPLACE(get_nprocs, .applies_to = binds_nothing),
    REPLACE(get_nprocs_conf, .applies_to = binds_nothing),
    REPLACE_SYMBOL("_ZNSt6thread20hardware_concurrencyEv", libstdcxx_concurrency, .applies_to = binds_nothing),
    REPLACE_SYMBOL("_ZNSt3__16thread20hardware_concurrencyEv", libcxx_concurrency, .applies_to = binds_nothing),
    REPLACE(sysconf, .applies_to = binds_nothing),
    REPLACE(sysinfo),
    REPLACE(statfs),
    REPLACE(fstatfs),
    REPLACE(statfs64),
    REPLACE(fstatfs64),
    REPLACE(statvfs),
    REPLACE(fstatvfs),
    REPLACE(statvfs64),
    REPLACE(fstatvfs64),
    {NULL}};
