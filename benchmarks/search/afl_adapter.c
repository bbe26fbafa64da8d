/* Lets AFL++ fuzz an MPI program quickly. The linker's --wrap=main puts this file's main before the program's.
 *
 * MPI starts once, before the fork server, so no run pays for MPI_Init or MPI_Finalize. If ARGUMENTS_FILE is set, the
 * words of that file are the program's arguments. */

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* AFL++ writes no longer input than this. */
#define MAX_INPUT (1 << 20)

/* A program that has read the end of its standard input this often is taken to do so for ever. */
#define MAX_READS_PAST_END 1000

int __real_main(int argc, char **argv);
int __real_getc(FILE *file);

int MPI_Init(int *argc, char ***argv) { return MPI_SUCCESS; }

int MPI_Finalize(void) { return MPI_SUCCESS; }

/* A menu that waits for an answer after its input has ended would cost AFL++ a whole time-out. A crash keeps the input
 * out of the queue just as a time-out does. */
int __wrap_getc(FILE *file) {
  static int reads_past_end;
  int character = __real_getc(file);
  if (character == EOF && file == stdin && ++reads_past_end == MAX_READS_PAST_END) abort();
  return character;
}

int __wrap_fgetc(FILE *file) { return __wrap_getc(file); }

int __wrap_getchar(void) { return __wrap_getc(stdin); }

/* Returns `program` and the words of a file, and sets `count` to their number. White space ends a word, and so does a
 * null byte, since the strings of AFL++'s dictionary end in one. `words` in replay.rs must split an input in the same way. */
static char **read_arguments(char *program, const char *path, int *count) {
  static char text[MAX_INPUT + 1];
  static char *words[MAX_INPUT / 2 + 2];
  FILE *file = fopen(path, "rb");
  if (!file) {
    perror(path);
    exit(1);
  }
  size_t length = fread(text, 1, MAX_INPUT, file);
  fclose(file);

  words[0] = program;
  *count = 1;
  for (size_t start = 0; start < length;) {
    size_t word_length = strcspn(text + start, " \t\r\n");
    if (word_length > 0) words[(*count)++] = text + start;
    text[start + word_length] = '\0';
    start += word_length + 1;
  }
  return words;
}

int __wrap_main(int argc, char **argv) {
  /* UCX would spend time on a backtrace of each crash. */
  setenv("UCX_ERROR_SIGNALS", "", 1);
  PMPI_Init(&argc, &argv);
  __AFL_INIT();
  const char *path = getenv("ARGUMENTS_FILE");
  if (path) argv = read_arguments(argv[0], path, &argc);
  return __real_main(argc, argv);
}
