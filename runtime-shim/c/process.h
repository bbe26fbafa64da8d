/* What `process.c` offers to the MPI glue. These symbols are exported, so that two copies of the runtime in
 * one process act as one. */
#include <unistd.h>

void __vali_start_process(void);
void __vali_watch_signals(void);
void __vali_unwatch_signals(void);
/* Notes the input that the program has not read, which is not kept with the run. */
void __vali_note_input(void);

/* Whether the program has read from `stdin`, and how many bytes it has buffered but not used. */
#ifdef __GLIBC__
#define HAS_READ_INPUT (stdin->_IO_buf_base != NULL)
#define BUFFERED_INPUT (stdin->_IO_read_end - stdin->_IO_read_ptr)
#else
#define HAS_READ_INPUT 0
#define BUFFERED_INPUT 0
#endif

/* An instrumented call leaves its site here and calls MPI_X by name, so that a profiling layer of the
 * program's own still gets the call. If that layer goes straight to PMPI, the site is never taken. */
extern __thread struct __vali_site __vali_announced;
