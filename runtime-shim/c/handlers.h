/* Error handlers of the program's own. One may throw or call `longjmp`, and so never return to the wrapper. */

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

/* MPI passes a handler no data of the program's, so each one needs a function of its own. */
#define STAND_IN(index)                                                \
  static void stand_in_##index(MPI_Comm *comm, int *error, ...) {     \
    va_list more;                                                      \
    va_start(more, error);                                             \
    const char *text = va_arg(more, const char *);                     \
    va_end(more);                                                      \
    run_handler(index, comm, error, text);                             \
  }
STAND_IN(0) STAND_IN(1) STAND_IN(2) STAND_IN(3) STAND_IN(4) STAND_IN(5) STAND_IN(6) STAND_IN(7)

int MPI_Comm_create_errhandler(MPI_Comm_errhandler_function *handler, MPI_Errhandler *made) {
  static MPI_Comm_errhandler_function *const stand_ins[MAX_HANDLERS] = {
      stand_in_0, stand_in_1, stand_in_2, stand_in_3, stand_in_4, stand_in_5, stand_in_6, stand_in_7};
  for (int i = 0; handler && i < MAX_HANDLERS; i++) {
    MPI_Comm_errhandler_function *present = NULL;
    if (__atomic_compare_exchange_n(&handlers[i], &present, handler, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST) || present == handler)
      return PMPI_Comm_create_errhandler(stand_ins[i], made);
  }
  return PMPI_Comm_create_errhandler(handler, made);
}
