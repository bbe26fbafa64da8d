/* Begins and ends the watching of calls. The compiler calls these functions: the program is compiled as for
   ThreadSanitizer, whose runtime this replaces, and with `-fsanitize-coverage=trace-pc`.

   `VALI_STATE_PLAN` lists the watched functions, as `START END NUMBER...;` in decimal. `START` and `END` are the
   addresses of a function's code. In a survey, each call is logged with its basic blocks. If `VALI_STATE_CAPTURES` is
   set, the memory of the calls with the given numbers is logged instead. */

#define MAX_INSTANCES 4096
#define MAX_PLANNED_CALLS 64
/* A survey logs this many calls of each function. */
#define MAX_SURVEYED_CALLS 500
#define MAX_PATHS 8192
/* A survey logs the callers of a call that has at most so many, with `main`. */
#define MAX_CALLERS 4

typedef struct {
  Word start, end, calls_so_far;
  Word planned[MAX_PLANNED_CALLS];
  size_t planned_count;
} Instance;

/* In the order of their addresses. */
static Instance instances[MAX_INSTANCES];
static size_t instance_count;
static int captures;
/* Only the thread that has read the plan begins calls, since the calls of other threads come in no fixed order. */
static __thread int is_main_thread;
static Word depth;
/* For the outermost functions that the main thread is in, the addresses that they return to. */
static Word return_addresses[MAX_CALLERS + 1];

__attribute__((constructor(101))) static void read_plan(void) {
  char *plan = getenv("VALI_STATE_PLAN");
  captures = getenv("VALI_STATE_CAPTURES") != 0;
  is_main_thread = 1;
  for (; plan && *plan && instance_count < MAX_INSTANCES; plan++) {
    Instance *instance = &instances[instance_count++];
    instance->start = strtoull(plan, &plan, 10);
    instance->end = strtoull(plan, &plan, 10);
    while (*plan == ' ' && instance->planned_count < MAX_PLANNED_CALLS) instance->planned[instance->planned_count++] = strtoull(plan, &plan, 10);
    while (*plan != ';') plan++;
  }
}

static Instance *instance_at(Word address) {
  size_t low = 0, high = instance_count;
  while (low < high) {
    const size_t middle = (low + high) / 2;
    if (instances[middle].end <= address) low = middle + 1;
    else high = middle;
  }
  return low < instance_count && instances[low].start <= address ? &instances[low] : 0;
}

static int is_watched(const Instance *instance, Word number) {
  size_t position = 0;
  if (!captures) return number < MAX_SURVEYED_CALLS;
  while (position < instance->planned_count && instance->planned[position] != number) position++;
  return position < instance->planned_count;
}

static Record record_of(const Call *call, Word kind, Word rank) {
  Record record = start_record(kind);
  put(&record, rank);
  put(&record, call->capture ? call->capture->process : 0);
  put(&record, call->instance);
  put(&record, call->number);
  return record;
}

/* Forks a process whose memory stays as it is now. It logs that memory once the call has shown which parts matter. */
static void start_keeper(Call *call) {
  int ends[2];
  char signal;
  Record record;
  if (pipe2(ends, O_CLOEXEC) || (call->keeper = fork()) < 0) abort();
  call->keeper_pipe = ends[1];
  close(ends[call->keeper ? 0 : 1]);
  if (call->keeper) return;
  if (read(ends[0], &signal, 1) != 1) _exit(0);
  record = record_of(call, BEFORE_CALL, call->capture->rank);
  put_image(&record, call);
  write_record(&record);
  _exit(0);
}

static void begin_call(Instance *instance) {
  const Word number = instance->calls_so_far++;
  Call *call = &calls[call_count];
  if (call_count == MAX_NESTED_CALLS || !is_watched(instance, number)) return;
  is_recorder_busy = 1;
  fill_bytes(call, 0, sizeof *call);
  call->instance = (Word)(instance - instances);
  call->number = number;
  call->depth = depth;
  call->accesses_before = access_count;
  call->blocks_before = blocks_made;
  if (captures) {
    call->capture = (Capture *)reserve(sizeof(Capture), MAP_SHARED);
    start_keeper(call);
  } else {
    call->places = (Word *)reserve(PLACE_SLOTS * sizeof(Word), MAP_PRIVATE);
  }
  call_count++;
  is_recorder_busy = 0;
}

/* Logs a call's cost, its callers and a hash of its basic blocks. The blocks themselves follow only the first time that the hash occurs. */
static void log_surveyed(const Call *call) {
  static Word known_paths[MAX_PATHS];
  static size_t known_count;
  Record record = record_of(call, SURVEYED_CALL, world_rank());
  const Word callers = call->depth <= MAX_CALLERS + 1 ? call->depth - 1 : 0;
  Word path = 0;
  size_t slot, known = 0;
  /* gcc gives an empty last block the line of the statement before it, which may not have run. */
  if (call->new_place && call->place_count > 1 && call->accesses_at_place == access_count) *call->new_place = 0;
  for (slot = 0; slot < PLACE_SLOTS; slot++) path += call->places[slot] * hash_of(call->places[slot]);
  put(&record, call->services);
  put(&record, access_count - call->accesses_before);
  put(&record, call->distinct_values);
  put(&record, path);
  put(&record, callers);
  for (slot = 1; slot <= callers; slot++) put(&record, return_addresses[slot]);
  while (known < known_count && known_paths[known] != path) known++;
  if (known == known_count && known < MAX_PATHS) {
    known_paths[known_count++] = path;
    for (slot = 0; slot < PLACE_SLOTS; slot++)
      if (call->places[slot]) put(&record, call->places[slot]);
  }
  write_record(&record);
  munmap(call->places, PLACE_SLOTS * sizeof(Word));
}

static void put_uses(Record *record, const Call *call) {
  const Capture *capture = call->capture;
  size_t position;
  put(record, call->services);
  put(record, call->result);
  put(record, capture->argument_count);
  for (position = 0; position < capture->argument_count; position++) {
    put(record, capture->arguments[position]);
    put_bytes(record, capture->argument_bytes[position], ARGUMENT_BYTES);
  }
  put(record, capture->line_count);
  for (position = 0; position < capture->line_count; position++) {
    const Line *line = &capture->lines[capture->used_slots[position]];
    put(record, line->address);
    put(record, line->read);
    put(record, line->written);
  }
  put_bytes(record, capture->passed, capture->passed_count * sizeof(Word));
  put_bytes(record, capture->mpi_words, capture->mpi_word_count * sizeof(Word));
  put(record, !capture->has_other_communication);
  put_bytes(record, capture->message_words, capture->message_word_count * sizeof(Word));
  put_bytes(record, capture->datatype_words, capture->datatype_word_count * sizeof(Word));
  put_bytes(record, capture->readings, capture->reading_count * sizeof(Word));
  put_handles(record);
  put(record, 0);
}

static void log_captured(const Call *call) {
  Capture *capture = call->capture;
  capture->rank = world_rank();
  capture->process = (Word)getpid();
  if (!capture->is_too_large) {
    Record record = record_of(call, AFTER_CALL, capture->rank);
    if (write(call->keeper_pipe, "", 1) < 0) abort();
    put_uses(&record, call);
    lock_heap();
    put_image(&record, call);
    unlock_heap();
    write_record(&record);
  }
  close(call->keeper_pipe);
  waitpid(call->keeper, 0, 0);
  munmap(capture, sizeof *capture);
}

/* The watched call of the function that the main thread is in, or null. */
static Call *current_call(void) {
  return is_main_thread && call_count && calls[call_count - 1].depth == depth ? &calls[call_count - 1] : 0;
}

static void end_call(void) {
  const int saved_errno = errno;
  const Call *call = &calls[--call_count];
  is_recorder_busy = 1;
  if (call->capture) log_captured(call);
  else log_surveyed(call);
  is_recorder_busy = 0;
  errno = saved_errno;
}

/* vali puts a call of this at the start of each watched function, with the addresses of its arguments. */
DEFINE(void, vali_note_arguments, (void *const *arguments, int count)) {
  const Call *call = current_call();
  const Word frame = (Word)__builtin_frame_address(0);
  int position;
  if (!call || !call->capture || count > MAX_ARGUMENTS) return;
  call->capture->argument_count = (size_t)count;
  for (position = 0; position < count; position++) {
    const Word address = call->capture->arguments[position] = (Word)arguments[position];
    const int is_on_stack = address > frame && is_mapped(frame, address - frame + ARGUMENT_BYTES);
    if (is_on_stack) copy_bytes(call->capture->argument_bytes[position], arguments[position], ARGUMENT_BYTES);
    mark(call->capture, address, 1, MAY_CHANGE);
  }
}

/* vali puts a call of this before each `return`. The call ends here, while the result is still in its variable. */
DEFINE(void, vali_note_result, (const volatile void *result, unsigned long length)) {
  Call *call = current_call();
  if (!call || !call->capture) return;
  call->result = (Word)result;
  mark(call->capture, call->result, length, WRITE);
  end_call();
}

DEFINE(void, __tsan_func_entry, (void *caller)) {
  Instance *instance;
  if (!is_main_thread) return;
  if (depth <= MAX_CALLERS) return_addresses[depth] = (Word)caller;
  depth++;
  if ((instance = instance_at((Word)__builtin_return_address(0)))) begin_call(instance);
}

DEFINE(void, __tsan_func_exit, (void)) {
  if (current_call()) end_call();
  depth -= (Word)is_main_thread;
}

DEFINE(void, __sanitizer_cov_trace_pc, (void)) {
  int position;
  for (position = 0; position < call_count && !captures && is_main_thread; position++)
    note_place(&calls[position], (Word)__builtin_return_address(0));
}
