/* Wraps the error handlers that the program installs. Such a handler may throw or call `longjmp`, and so never
 * return to the MPI wrapper, whose lock and counters would then be left as they were. */

enum { MAX_HANDLERS = 8 };

static MPI_Comm_errhandler_function *handlers[MAX_HANDLERS];
static int running_handlers;

/* The handler runs as if the thread had left MPI, and the trace says so until it returns. */
static void run_handler(int index, MPI_Comm *comm, int *error, const char *text) {
  int locks = 0, calls = nesting, polls = polling;
  while (threaded && pthread_mutex_unlock(&posting) == 0) locks++;
  if (calls) __atomic_fetch_sub(&threads_inside, 1, __ATOMIC_RELAXED);
  nesting = polling = 0;
  __atomic_fetch_add(&running_handlers, 1, __ATOMIC_RELAXED);
  __vali_set_flag(__vali_handles_errors | __vali_in_handler);

  /* Open MPI passes a text and a null pointer as well. */
  handlers[index](comm, error, text, NULL);

  if (__atomic_sub_fetch(&running_handlers, 1, __ATOMIC_RELAXED) == 0) __vali_clear_flag(__vali_in_handler);
  nesting = calls;
  polling = polls;
  if (calls) __atomic_fetch_add(&threads_inside, 1, __ATOMIC_RELAXED);
  while (locks--) pthread_mutex_lock(&posting);
}

/* MPI passes a handler no pointer of the caller's choice, so each handler needs a separate trampoline. */
#define TRAMPOLINE(index)                                           \
  static void trampoline_##index(MPI_Comm *comm, int *error, ...) { \
    va_list more;                                                   \
    va_start(more, error);                                          \
    const char *text = va_arg(more, const char *);                  \
    va_end(more);                                                   \
    run_handler(index, comm, error, text);                          \
  }
TRAMPOLINE(0) TRAMPOLINE(1) TRAMPOLINE(2) TRAMPOLINE(3) TRAMPOLINE(4) TRAMPOLINE(5) TRAMPOLINE(6) TRAMPOLINE(7)

int MPI_Comm_create_errhandler(MPI_Comm_errhandler_function *handler, MPI_Errhandler *made) {
  static MPI_Comm_errhandler_function *const trampolines[MAX_HANDLERS] = {
      trampoline_0, trampoline_1, trampoline_2, trampoline_3, trampoline_4, trampoline_5, trampoline_6, trampoline_7};
  for (int i = 0; handler && i < MAX_HANDLERS; i++) {
    MPI_Comm_errhandler_function *present = NULL;
    if (__atomic_compare_exchange_n(&handlers[i], &present, handler, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST) || present == handler)
      return PMPI_Comm_create_errhandler(trampolines[i], made);
  }
  return PMPI_Comm_create_errhandler(handler, made);
}
