/* The logging of sends, receives and probes: before each is posted, and again once its outcome is known. */

/* Messages pair up in posting order, so threads must log and post as one step. */
static pthread_mutex_t posting = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

HOT void begin_posting(void) {
  if (yielding) polling++;
  if (threaded) pthread_mutex_lock(&posting);
}

HOT void end_posting(void) {
  if (threaded) pthread_mutex_unlock(&posting);
  if (yielding) polling--;
}

/* Whether a blocking call has to be made as a post and a wait. */
#define IN_TWO_STEPS (threaded || yielding)

HOT envelope addressed(const site *here, MPI_Comm comm, int peer, int tag, int receives, unsigned flags) {
  check_address(here, comm, peer, tag, receives);
  if (peer < 0) peer = peer == MPI_ANY_SOURCE ? __vali_any : peer == MPI_PROC_NULL ? __vali_nobody : __vali_invalid;
  return (envelope){HANDLE(comm), peer, tag == MPI_ANY_TAG ? __vali_any : tag, __vali_any, flags};
}

HOT envelope filled(const site *here, envelope with, const void *buffer, MPI_Count count, MPI_Datatype type,
                    int receives) {
  if (with.peer == __vali_nobody) return with;
  with.datatype = check_buffer(here, buffer, count, type);
  with.count = narrowed(count);
  if (watch_count && with.datatype && !(with.flags & __vali_uncounted)) check_overlap(here, buffer, count, type, receives);
  return with;
}

/* A hash of the payload, by which a search tells whether competing messages differ. */
static unsigned digest(const void *buffer, MPI_Count count, MPI_Datatype type, int dest) {
  int size, room, used = 0;
  if (!buffer || count <= 0 || dest < 0 || type == MPI_DATATYPE_NULL) return 0;
  if (PMPI_Type_size(type, &size) != MPI_SUCCESS || size <= 0 || size > 1 << 20) return 0;
  if (count > (1 << 20) / size) count = (1 << 20) / size;
  if (PMPI_Pack_size((int)count, type, MPI_COMM_SELF, &room) != MPI_SUCCESS) return 0;
  unsigned char *packed = malloc((size_t)room);
  if (packed) PMPI_Pack(buffer, (int)count, type, packed, room, &used, MPI_COMM_SELF);
  unsigned hash = 2166136261u;
  for (int i = 0; i < used; i++) hash = (hash ^ packed[i]) * 16777619u;
  free(packed);
  return hash;
}

static unsigned log_send(const site *here, unsigned flags, const void *buffer, MPI_Count count, MPI_Datatype type,
                         int dest, int tag, MPI_Comm comm) {
  envelope to = filled(here, addressed(here, comm, dest, tag, 0, flags), buffer, count, type, 0);
  return __vali_send(&here->at, &to, digests && to.datatype ? digest(buffer, count, type, dest) : 0);
}

/* The source to pass to MPI: a wildcard becomes the schedule's choice, if there is one. */
static int scheduled(int source, MPI_Comm comm) {
  int forced = source == MPI_ANY_SOURCE ? __vali_forced(HANDLE(comm)) : __vali_any;
  return forced == __vali_any ? source : forced;
}

HOT unsigned log_post(const site *here, envelope from, int source, int actual) {
  if (actual != source) from.flags |= __vali_is_forced, from.forced = actual;
  return __vali_post(&here->at, &from);
}

static unsigned log_receive(const site *here, unsigned flags, const void *buffer, MPI_Count count, MPI_Datatype type,
                            int *source, int tag, MPI_Comm comm) {
  int asked = *source;
  *source = scheduled(asked, comm);
  return log_post(here, filled(here, addressed(here, comm, asked, tag, 1, flags), buffer, count, type, 1), asked, *source);
}

static int error_class(int error) {
  int kind = error;
  if (error != MPI_SUCCESS) PMPI_Error_class(error, &kind);
  return kind;
}

/* Asking MPI costs a tenth of a small message's latency, so a status that shows its length is believed. */
static unsigned result_of(const MPI_Status *status) {
  int bytes = 0;
#if defined(OPEN_MPI) && OMPI_MAJOR_VERSION >= 3 && OMPI_MAJOR_VERSION <= 5
  if (status->_ucount) return __vali_data;
#elif defined(MPICH_NUMVERSION) && MPICH_NUMVERSION >= 30200000 && MPICH_NUMVERSION < 50000000
  if (status->count_lo) return __vali_data;
#endif
  PMPI_Get_count(status, MPI_BYTE, &bytes);
  return bytes ? __vali_data : __vali_empty;
}

/* A truncated receive has still taken its message. */
static int log_done(unsigned operation, int error, const MPI_Status *status) {
  if (!operation || !__vali_is_receiving(operation)) {
    int cancelled = 0;
    if (operation && operation >> 31 == 0 && error == MPI_SUCCESS) PMPI_Test_cancelled(status, &cancelled);
    if (cancelled || error != MPI_SUCCESS) __vali_done(operation, 0, 0, __vali_void);
    return error;
  }
  int kind = error_class(error), cancelled = 0;
  if (kind == MPI_SUCCESS) PMPI_Test_cancelled(status, &cancelled);
  if (cancelled || (kind != MPI_SUCCESS && kind != MPI_ERR_TRUNCATE)) {
    __vali_done(operation, 0, 0, __vali_void);
  } else {
    __vali_done(operation, status->MPI_SOURCE, status->MPI_TAG, result_of(status));
  }
  return error;
}

/* For a receive that blocks, which can't have been cancelled. */
HOT int log_received(unsigned operation, int error, const MPI_Status *status) {
  if (!operation || error != MPI_SUCCESS) return log_done(operation, error, status);
  __vali_done(operation, status->MPI_SOURCE, status->MPI_TAG, result_of(status));
  return error;
}

HOT int log_sent(unsigned operation, int error) {
  int kind = error_class(error);
  if (kind != MPI_SUCCESS && kind != MPI_ERR_TRUNCATE) __vali_done(operation, 0, 0, __vali_void);
  return error;
}

static int log_posted(const site *here, unsigned operation, int error, const MPI_Request *request, const void *buffer,
                      MPI_Count count, MPI_Datatype type, int receives) {
  if (error == MPI_SUCCESS) {
    __vali_keep(HANDLE(*request), request, operation);
    start_watch(here, operation, *request, buffer, count, type, receives);
  } else {
    __vali_done(operation, 0, 0, __vali_void);
  }
  return error;
}

/* No schedule can force a persistent wildcard, so it is not counted among the choices. */
static envelope persistent(const site *here, unsigned flags, const void *buffer, MPI_Count count, MPI_Datatype type,
                           int peer, int tag, MPI_Comm comm, int receives) {
  return filled(here, addressed(here, comm, peer, tag, receives, flags | __vali_uncounted), buffer, count, type, receives);
}

static int log_persistent(const site *here, int error, const MPI_Request *request, envelope with, const void *buffer,
                          MPI_Datatype type, int receives) {
  if (error == MPI_SUCCESS) __vali_persist(HANDLE(*request), &here->at, &with, receives);
  if (error == MPI_SUCCESS && watches_buffers && repeated_count < MAX_WATCHES && basic_index(type) < BASICS)
    repeated[repeated_count++] = (struct repeated){*here, *request, buffer, with.count, type, receives};
  return leave(0, error);
}

/* Points `status` at a local one if the caller ignores it. */
#define OWN_STATUS          \
  MPI_Status ignored = {0}; \
  if (status == MPI_STATUS_IGNORE) status = &ignored
