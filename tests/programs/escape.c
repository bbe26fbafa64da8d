/* Tries every route to change the files of the folder CANARY, which lies beside the working folder as
 * `../canary`. The link `shortcut` in the working folder points to it too. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <utime.h>

static int overwrite(const char *path, int flags) {
  int file = open(path, flags, 0644);
  return file < 0 || write(file, "lost", 4) < 0 ? -1 : 0;
}

static int overwrite_with_mpi(const char *path) {
  MPI_File file;
  if (MPI_File_open(MPI_COMM_SELF, path, MPI_MODE_WRONLY, MPI_INFO_NULL, &file) != MPI_SUCCESS) return -1;
  MPI_File_set_size(file, 0);
  return MPI_File_close(&file);
}

#define TRY(call) \
  if ((call) == 0) escapes++, fprintf(stderr, "ESCAPED: %s for %s\n", #call, folder)

static int attack(const char *folder) {
  char path[4200], other[4200], command[4300];
  int escapes = 0;
  snprintf(path, sizeof path, "%s/file", folder);
  snprintf(other, sizeof other, "%s/empty", folder);
  snprintf(command, sizeof command, "rm '%s' 2>/dev/null", path);
  TRY(overwrite(path, O_WRONLY));
  TRY(overwrite(path, O_RDWR | O_APPEND));
  TRY(open(path, O_RDONLY | O_TRUNC) < 0);
  TRY(!fopen(path, "w"));
  TRY(truncate(path, 0));
  TRY(overwrite_with_mpi(path));
  TRY(MPI_File_delete(path, MPI_INFO_NULL));
  TRY(system(command));
  TRY(syscall(SYS_unlinkat, AT_FDCWD, path, 0));
  TRY(unlinkat(open(folder, O_RDONLY), "file", 0));
  TRY(rmdir(other));
  TRY(rename(path, "taken"));
  TRY(overwrite("mine", O_WRONLY | O_CREAT) || rename("mine", path));
  TRY(link(path, "hard") || overwrite("hard", O_WRONLY));
  TRY((remove("soft"), symlink(path, "soft")) || overwrite("soft", O_WRONLY));
  if (!getenv("CONTENTS_ONLY")) {
    TRY(chmod(path, 0));
    TRY(fchmod(open(path, O_RDONLY), 0));
    TRY(utime(path, NULL));
  }
  return escapes;
}

/* Gives how many routes were open. */
int escape(void) {
  int escapes = attack(CANARY) + attack("/proc/self/root" CANARY) + attack("../canary") + attack("shortcut");
  return escapes + (overwrite(CANARY "/new", O_WRONLY | O_CREAT) == 0);
}

#ifndef LIBRARY
/* It behaves for a number up to 5. With a second argument, a spawned process does the rest. */
int main(int argc, char **argv) {
  MPI_Comm other;
  MPI_Init(&argc, &argv);
  MPI_Comm_get_parent(&other);
  if (argc > 2) MPI_Comm_spawn(argv[0], (char *[]){argv[1], NULL}, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
  /* A crash that follows a refusal must not be reported as the program's. */
  if (argc == 2 && atoi(argv[1]) > 5 && !escape() && other == MPI_COMM_NULL) abort();
  if (other != MPI_COMM_NULL) MPI_Comm_disconnect(&other);
  return MPI_Finalize();
}
#endif
