/* The start and the end of MPI. */

/* Thread ids are handed out in order, so a new thread's tells which have been used. */
static void *own_id(void *unused) { return (void *)syscall(SYS_gettid); }

static int next_thread_id(void) {
  pthread_t thread;
  void *id = NULL;
  if (pthread_create(&thread, NULL, own_id, NULL) == 0) pthread_join(thread, &id);
  return (int)(intptr_t)id;
}

/* Gives the first id that the library's own threads can have, where that will matter. */
static int before_init(const char *name, int required) {
  site here = {__vali_announced, name};
  __vali_announced = (struct __vali_site){0};
  if (initialized) fault(__vali_call_order, &here, 0, "is called a second time");
  __vali_start_process();
  /* MPI libraries install their own handlers only where there is none. */
  __vali_unwatch_signals();
  return required == MPI_THREAD_MULTIPLE ? next_thread_id() : 0;
}

static int after_init(int first_helper, int result) {
  __vali_watch_signals();
  if (result != MPI_SUCCESS) return result;
  int rank, found, *bound;
  initialized = 1;
  main_thread = pthread_self();
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  PMPI_Comm_size(MPI_COMM_WORLD, &world_size);
  PMPI_Query_thread(&thread_level);
  PMPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &bound, &found);
  if (found) last_tag = *bound;
  threaded = thread_level == MPI_THREAD_MULTIPLE;
  digests = getenv("VALI_DIGESTS") != NULL;
  watches_buffers = !threaded && getenv("VALI_CHECK_BUFFERS") != NULL;
  choose_waiting();
  unsigned long job = __vali_job_seed();
  PMPI_Bcast(&job, 1, MPI_UNSIGNED_LONG, 0, MPI_COMM_WORLD);
  __vali_join(job, rank, world_size);
  if (threaded) __vali_set_flag(__vali_threaded);
  if (first_helper) __vali_set_helpers(first_helper, next_thread_id());
  add_communicator(MPI_COMM_WORLD, MPI_COMM_NULL, 0);
  add_communicator(MPI_COMM_SELF, MPI_COMM_NULL, 0);
  return result;
}

int MPI_Init(int *argc, char ***argv) {
  int first_helper = before_init(__func__, MPI_THREAD_SINGLE);
  return after_init(first_helper, PMPI_Init(argc, argv));
}

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
  int first_helper = before_init(__func__, required);
  return after_init(first_helper, PMPI_Init_thread(argc, argv, required, provided));
}

#if MPI_VERSION >= 4
int MPI_Session_init(MPI_Info info, MPI_Errhandler handler, MPI_Session *session) {
  has_sessions = 1;
  return PMPI_Session_init(info, handler, session);
}
#endif

int MPI_Finalize(void) {
  site here = enter(1);
  if (initialized && thread_level >= MPI_THREAD_SERIALIZED && !pthread_equal(pthread_self(), main_thread))
    fault(__vali_thread_level, &here, 0, "is not called by the thread that initialized MPI");
  settle_freed(1);
  watch_count = 0;
  __vali_set_state(__vali_finalizing);
  /* It may call back into the program, which can still complete and free things there. */
  int result = PMPI_Finalize();
  finalized = 1;
  __vali_leaks();
  __vali_set_state(__vali_finalized);
  return leave(1, result);
}

int MPI_Abort(MPI_Comm comm, int code) {
  __vali_set_state(__vali_aborted);
  return PMPI_Abort(comm, code);
}
