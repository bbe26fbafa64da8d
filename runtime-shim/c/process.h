/* They are exported, so that two copies of the runtime in one process act as one. */
#include <unistd.h>

void __vali_start_process(void);
void __vali_watch_signals(void);
void __vali_unwatch_signals(void);
/* Notes the input that libc has read ahead of the program, which is not kept with the run. */
void __vali_note_read_ahead(void);

/* An instrumented call leaves its site here and calls MPI_X by name, so that a profiling layer of the
 * program's own still gets the call. If that layer goes straight to PMPI, the site is never taken. */
extern __thread struct __vali_site __vali_announced;
