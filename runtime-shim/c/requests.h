/* The wrappers that wait for, test, start and free requests. A completed request's handle is free for another
 * thread at once, so each call takes its operations from the core first and gives back those that are still
 * pending. */

/* A call with up to this many requests needs no allocation. */
enum { FEW = 16 };

/* The state of one call of the Wait or Test family. */
typedef struct {
  site here;
  int count, blocks;
  /* What a replay has the call do: one of `enum __vali_plan`, or else how many of `chosen` it completes. */
  int plan, *chosen;
  unsigned flags;
  MPI_Request *requests;
  /* The operation of each request, followed by room for `chosen`. */
  unsigned *operations, few_operations[2 * FEW];
  MPI_Status *statuses, *allocated, few_statuses[FEW];
} completion;

enum { NO_POLL = -1 };

/* Enters the call, takes its operations from the core, and logs what it waits for. `wanted` is how many
 * statuses the call may fill in, and `poll` is its `__vali_poll`, or NO_POLL if its outcome doesn't depend on
 * timing. */
static void begin(completion *call, const char *name, int blocks, int poll, int count, MPI_Request *requests,
                  MPI_Status *statuses, int wanted) {
  call->count = requests && count > 0 ? count : 0;
  call->requests = requests;
  call->operations = call->count <= FEW ? call->few_operations : malloc(2 * sizeof(unsigned) * (size_t)count);
  call->statuses = statuses;
  call->allocated = NULL;
  if (statuses == MPI_STATUSES_IGNORE || statuses == MPI_STATUS_IGNORE) {
    if (wanted > FEW) call->allocated = malloc(sizeof(MPI_Status) * (size_t)wanted);
    call->statuses = wanted > FEW ? call->allocated : call->few_statuses;
  }
  if (call->count && (!call->operations || (wanted > FEW && !call->statuses))) {
    __vali_set_flag(__vali_partial);
    call->count = 0;
    call->statuses = statuses;
  }
  call->chosen = call->count ? (int *)call->operations + call->count : NULL;
  call->plan = poll == NO_POLL ? __vali_free : __vali_plan((unsigned)poll, call->chosen, call->count);
  /* If the recorded call found no active request, there is nothing to force. */
  if (call->plan == 0 && poll != __vali_tests) call->plan = __vali_free;
  call->blocks = blocks || call->plan >= 0;
  call->here = enter_call(name, call->blocks);
  if (!requests && count > 0) INVALID(&call->here, "is given a null pointer for a request");
  /* In some MPIs, null stands for an ignored status. */
  if (!statuses && call->count && statuses != MPI_STATUS_IGNORE && statuses != MPI_STATUSES_IGNORE) check_result(&call->here, statuses);
  call->flags = 0;
  for (int i = 0; i < call->count; i++)
    call->operations[i] = requests[i] == MPI_REQUEST_NULL ? 0 : __vali_take(HANDLE(requests[i]), &requests[i], &call->flags);

  if (call->plan > 0) {
    for (int i = 0; i < call->plan; i++) call->chosen[i] = call->chosen[i] < call->count ? call->chosen[i] : 0;
    __vali_await(&call->operations[call->chosen[0]], 1, call->flags | __vali_imposed | __vali_needs_all);
  } else if (call->blocks) {
    int needs_all = poll == NO_POLL || poll == __vali_tests;
    __vali_await(call->operations, call->count, call->flags | (blocks ? 0 : __vali_imposed) | (needs_all ? __vali_needs_all : 0));
  }
  /* Asking about a request that the glue does not know might run code of the program's. */
  if (timing && poll != NO_POLL && call->plan == __vali_free && !(call->flags & __vali_foreign) && !has_file_requests)
    call->plan = timed_plan(&call->here, poll, blocks, call->count, requests, call->operations, call->chosen);
}

#define BEGIN(...) \
  completion call; \
  begin(&call, __func__, __VA_ARGS__)

/* Logs that the request at `index` is complete, with the status at position `status`. */
static void complete(completion *call, int index, int status, int error) {
  if (index < 0 || index >= call->count || !call->statuses) return;
  if (error_class(error) == MPI_ERR_IN_STATUS) error = call->statuses[status].MPI_ERROR;
  if (error_class(error) == MPI_ERR_PENDING) return;
  log_done(call->operations[index], error, &call->statuses[status]);
  if (call->operations[index]) end_polling();
  if (watch_count) end_watch(&call->here, call->operations[index]);
  call->operations[index] = 0;
}

static void complete_all(completion *call, int error) {
  for (int i = 0; i < call->count; i++) complete(call, i, i, error);
}

static int has_results(int error) { return error == MPI_SUCCESS || error_class(error) == MPI_ERR_IN_STATUS; }

/* Gives the operations that are still pending back to the core, and leaves the call. */
static int end_call(completion *call, int error) {
  unsigned first_pending = 0;
  for (int i = 0; i < call->count; i++) {
    if (call->operations[i]) __vali_keep(HANDLE(call->requests[i]), &call->requests[i], call->operations[i]);
    if (!first_pending) first_pending = call->operations[i];
  }
  if (!call->blocks && first_pending) note_vain_poll(&call->here, first_pending, __vali_invalid, __vali_any);
  if (call->operations != call->few_operations) free(call->operations);
  free(call->allocated);
  return leave(call->blocks, error);
}

/* Whether a replay has this MPI_Test or the like find nothing. If the replay has it succeed, this first waits
 * until it will. */
static int is_made_to_fail(completion *call, int *done) {
  check_result(&call->here, done);
  if (!done) return 0;
  for (int i = 0; call->plan >= 0 && i < call->count; i++)
    for (int ready; POLL(PMPI_Request_get_status(call->requests[i], &ready, MPI_STATUS_IGNORE)) == MPI_SUCCESS && !ready;)
      if (yielding) back_off();
  if (call->plan == __vali_fails) *done = 0;
  return call->plan == __vali_fails;
}

static int end_test(completion *call, const int *done, int error) {
  if (done && (*done || error_class(error) == MPI_ERR_IN_STATUS)) complete_all(call, error);
  log_poll(__vali_tests, !done || *done, NULL, 0);
  return end_call(call, error);
}

/* Completes what a replay has chosen, and nothing else. */
static int follow_plan(completion *call, int *count, int *indices) {
  int error = MPI_SUCCESS;
  for (*count = 0; *count < call->plan && error == MPI_SUCCESS; ++*count) {
    indices[*count] = call->chosen[*count];
    error = wait_for(&call->requests[indices[*count]], &call->statuses[*count]);
  }
  return error;
}

static int end_any(completion *call, int done, const int *index, int error) {
  int has_one = done && index && *index != MPI_UNDEFINED;
  if (has_one) complete(call, *index, 0, error);
  log_poll(__vali_picks_one, done, index, has_one);
  return end_call(call, error);
}

static int end_some(completion *call, const int *done, const int *indices, int error) {
  int count = has_results(error) && *done != MPI_UNDEFINED ? *done : 0;
  for (int i = 0; i < count; i++) complete(call, indices[i], i, error);
  log_poll(__vali_picks_some, !done || *done, indices, count);
  return end_call(call, error);
}

int MPI_Wait(MPI_Request *request, MPI_Status *status) {
  BEGIN(1, NO_POLL, 1, request, status, 1);
  int error = wait_for(request, call.statuses);
  complete(&call, 0, 0, error);
  return end_call(&call, error);
}

int MPI_Waitall(int count, MPI_Request *requests, MPI_Status *statuses) {
  BEGIN(1, NO_POLL, count, requests, statuses, count);
  /* With the requests of MPI-IO, MPI_Testall of MPICH 4.0 may never succeed, or fail an assertion. With those of
   * persistent collectives, which the glue does not know, it may report an error that there is not. */
  int done, error = has_file_requests || call.flags & __vali_foreign
                        ? PMPI_Waitall(count, requests, call.statuses)
                        : WAIT(PMPI_Waitall(count, requests, call.statuses), PMPI_Testall(count, requests, &done, call.statuses), done);
  if (has_results(error)) complete_all(&call, error);
  return end_call(&call, error);
}

int MPI_Test(MPI_Request *request, int *done, MPI_Status *status) {
  BEGIN(0, __vali_tests, 1, request, status, 1);
  return end_test(&call, done, is_made_to_fail(&call, done) ? MPI_SUCCESS : POLL(PMPI_Test(request, done, call.statuses)));
}

int MPI_Testall(int count, MPI_Request *requests, int *done, MPI_Status *statuses) {
  BEGIN(0, __vali_tests, count, requests, statuses, count);
  return end_test(&call, done, is_made_to_fail(&call, done) ? MPI_SUCCESS : POLL(PMPI_Testall(count, requests, done, call.statuses)));
}

/* The request lives on, but its outcome is known and the program may now use the buffer. */
int MPI_Request_get_status(MPI_Request request, int *done, MPI_Status *status) {
  BEGIN(0, __vali_tests, 1, &request, status, 1);
  return end_test(&call, done, is_made_to_fail(&call, done) ? MPI_SUCCESS : POLL(PMPI_Request_get_status(request, done, call.statuses)));
}

int MPI_Waitany(int count, MPI_Request *requests, int *index, MPI_Status *status) {
  BEGIN(1, __vali_picks_one, count, requests, status, 1);
  int done, error = call.plan > 0 ? follow_plan(&call, &done, index)
                               : WAIT(PMPI_Waitany(count, requests, index, call.statuses),
                                      PMPI_Testany(count, requests, index, &done, call.statuses), done);
  return end_any(&call, 1, index, error);
}

int MPI_Testany(int count, MPI_Request *requests, int *index, int *done, MPI_Status *status) {
  BEGIN(0, __vali_picks_one, count, requests, status, 1);
  if (call.plan == __vali_fails) *index = MPI_UNDEFINED;
  int error = call.plan != __vali_free ? follow_plan(&call, done, index) : POLL(PMPI_Testany(count, requests, index, done, call.statuses));
  return end_any(&call, !done || *done, index, error);
}

int MPI_Waitsome(int count, MPI_Request *requests, int *done, int *indices, MPI_Status *statuses) {
  BEGIN(1, __vali_picks_some, count, requests, statuses, count);
  int error = call.plan > 0 ? follow_plan(&call, done, indices)
                         : WAIT(PMPI_Waitsome(count, requests, done, indices, call.statuses),
                                PMPI_Testsome(count, requests, done, indices, call.statuses), *done);
  return end_some(&call, done, indices, error);
}

int MPI_Testsome(int count, MPI_Request *requests, int *done, int *indices, MPI_Status *statuses) {
  BEGIN(0, __vali_picks_some, count, requests, statuses, count);
  int error = call.plan != __vali_free ? follow_plan(&call, done, indices) : POLL(PMPI_Testsome(count, requests, done, indices, call.statuses));
  return end_some(&call, done, indices, error);
}

/* Starts persistent requests one at a time, since MPI_Startall may start them in any order, and pairing needs to
 * know the order. */
static int start_requests(const site *here, int count, MPI_Request *requests) {
  int error = MPI_SUCCESS;
  begin_posting();
  for (int i = 0; i < count && error == MPI_SUCCESS; i++) {
    unsigned operation = __vali_start(HANDLE(requests[i]), &requests[i]);
    if (requests[i] == MPI_REQUEST_NULL) INVALID(here, "is given a null request");
    if (operation == -1u) fault(__vali_call_order, here, 0, "is given a request that is still active");
    error = PMPI_Start(&requests[i]);
    const struct persistent_buffer *persistent = error == MPI_SUCCESS && operation != -1u ? find_persistent(requests[i]) : NULL;
    if (persistent) start_watch(&persistent->made, operation, requests[i], persistent->buffer, persistent->count, persistent->type, persistent->receives);
  }
  __vali_started();
  end_posting();
  return error;
}

int MPI_Start(MPI_Request *request) {
  site here = enter(0);
  return leave(0, request ? start_requests(&here, 1, request) : PMPI_Start(request));
}

int MPI_Startall(int count, MPI_Request *requests) {
  site here = enter(0);
  return leave(0, requests && count > 0 ? start_requests(&here, count, requests) : PMPI_Startall(count, requests));
}

/* Receives that the program freed while they were pending. The glue keeps their requests, since the pairing of
 * later messages depends on which ones these take. */
static struct freed {
  MPI_Request request;
  unsigned operation;
} *freed;
static size_t freed_count, freed_room;

/* Logs and frees the kept receives that are complete. With `last`, at the end of the job, it frees the others too. */
static void collect_freed(int last) {
  size_t kept = 0;
  for (size_t i = 0; i < freed_count; i++) {
    MPI_Status status;
    int done = 0, error = POLL(PMPI_Request_get_status(freed[i].request, &done, &status));
    if (done) log_done(freed[i].operation, error, &status);
    if (done || last)
      PMPI_Request_free(&freed[i].request);
    else
      freed[kept++] = freed[i];
  }
  freed_count = kept;
}

static int keep_freed(MPI_Request request, unsigned operation) {
  begin_posting();
  if (freed_count == freed_room) {
    collect_freed(0);
    struct freed *grown = realloc(freed, (2 * freed_count + 4) * sizeof *freed);
    if (grown) freed = grown, freed_room = 2 * freed_count + 4;
  }
  int fits = freed_count < freed_room;
  if (fits) freed[freed_count++] = (struct freed){request, operation};
  end_posting();
  return fits;
}

int MPI_Request_free(MPI_Request *request) {
  site here = enter(0);
  if (!request || *request == MPI_REQUEST_NULL) {
    INVALID(&here, "is given a null request");
  } else {
    MPI_Status status;
    int done = 0;
    unsigned flags = 0, operation = __vali_take(HANDLE(*request), request, &flags);
    struct persistent_buffer *persistent = find_persistent(*request);
    if (persistent) *persistent = persistent_buffers[--persistent_count];
    end_watch(NULL, operation);
    int error = operation ? POLL(PMPI_Request_get_status(*request, &done, &status)) : MPI_SUCCESS;
    if (done) log_done(operation, error, &status);
    __vali_release(HANDLE(*request));
    if (__vali_is_receiving(operation) && keep_freed(*request, operation)) {
      *request = MPI_REQUEST_NULL;
      return leave(0, MPI_SUCCESS);
    }
  }
  return leave(0, PMPI_Request_free(request));
}
