/* The calls that are being watched, and the memory that each has used so far. */

/* Memory is tracked in lines of this many bytes, with one bit of a mask for each byte. */
#define LINE 64u
/* A call that uses more lines than this has too much state for a test. */
#define MAX_LINES (1u << 17)
#define LINE_SLOTS (2 * MAX_LINES)
#define PLACE_SLOTS (1u << 14)
#define MAX_PASSED 4096
#define MAX_ARGUMENTS 64
/* How much of the stack is kept at each argument. A larger argument lies in the caller's frame, which is kept anyway. */
#define ARGUMENT_BYTES 256
#define MAX_NESTED_CALLS 16
#define MAX_MPI_WORDS (1u << 16)
#define MAX_READINGS 4096

typedef struct {
  Word address;
  /* The bytes that the call read before it wrote them, and the bytes that it wrote. */
  Word read, written;
} Line;

/* What is learnt about a call whose state is captured. The process that keeps the earlier memory shares it. */
typedef struct {
  Word rank, process, is_too_large;
  size_t line_count, passed_count, argument_count, mpi_word_count;
  Line lines[LINE_SLOTS];
  uint32_t used_slots[MAX_LINES];
  /* The pointers that were passed to MPI with no known length. */
  Word passed[MAX_PASSED];
  Word arguments[MAX_ARGUMENTS];
  char argument_bytes[MAX_ARGUMENTS][ARGUMENT_BYTES];
  /* The communicators that were used, as `mpi.h` here describes them. */
  Word mpi_words[MAX_MPI_WORDS];
  /* The messages that were sent and received. They are of no use if the call has communicated in other ways too. */
  Word message_words[MAX_MPI_WORDS];
  size_t message_word_count;
  int has_other_communication;
  /* The derived datatypes that were used, as `datatypes.h` describes them. */
  Word datatype_words[MAX_MPI_WORDS];
  size_t datatype_word_count;
  /* The times that were read; see `clocks.h`. */
  int64_t readings[MAX_READINGS];
  size_t reading_count;
} Capture;

/* What a call uses besides memory, as bits. `A_CLOCK` is one whose readings a test can't replay. */
enum { STARTED_MPI = 1, OTHER_RANKS = 2, A_CLOCK = 4 };

typedef struct {
  /* The position of its function in the plan, and how many calls of that function came before it. */
  Word instance, number;
  /* How many functions the thread was in when the call began. */
  Word depth;
  Word services, accesses_before, blocks_before, result;
  /* A survey sets one bit for each floating-point value that the call reads, by its hash, and counts those bits. */
  unsigned char value_bits[256];
  Word distinct_values;
  /* In a survey, a hash set of the addresses of the basic blocks that the call has run. */
  Word *places;
  size_t place_count;
  /* The slot of the latest block if that was new, and the count of accesses when it began. */
  Word *new_place, accesses_at_place;
  /* This is null in a survey. */
  Capture *capture;
  /* The process that keeps the memory as it was, and the pipe that tells it to write that. */
  pid_t keeper;
  int keeper_pipe;
} Call;

static Call calls[MAX_NESTED_CALLS];
static int call_count;
static Word access_count;

static Line *line_at(Capture *capture, Word address) {
  size_t slot = hash_of(address) % LINE_SLOTS;
  while (capture->lines[slot].address != address) {
    if (!capture->lines[slot].address) {
      if (capture->line_count >= MAX_LINES) return 0;
      capture->used_slots[capture->line_count++] = (uint32_t)slot;
      capture->lines[slot].address = address;
      break;
    }
    slot = (slot + 1) % LINE_SLOTS;
  }
  return &capture->lines[slot];
}

static void mark(Capture *capture, Word address, Word length, int access) {
  while (length && !capture->is_too_large) {
    const Word offset = address % LINE, bytes = length < LINE - offset ? length : LINE - offset;
    const Word mask = (bytes == LINE ? ~(Word)0 : ((Word)1 << bytes) - 1) << offset;
    Line *line = line_at(capture, address - offset);
    if (!line) capture->is_too_large = 1;
    if (line && (access == READ || access == FILL)) line->read |= mask & ~line->written;
    if (line && (access == WRITE || access == FILL)) line->written |= mask;
    address += bytes;
    length -= bytes;
  }
}

static void note_access(Word address, Word length, int access) {
  int position;
  if (!call_count || is_recorder_busy || address < LINE) return;
  access_count += 1 + length / LINE;
  for (position = 0; position < call_count; position++)
    if (calls[position].capture) mark(calls[position].capture, address, length, access);
}

/* The program reads `length` bytes. A number whose highest byte is set is taken for a floating-point value other than
 * zero, since pointers, counts and indices have no such byte. */
static void note_read(const void *address, Word length) {
  Word value = 0, bit;
  int position;
  note_access((Word)address, length, READ);
  if (!call_count || is_recorder_busy || (Word)address < LINE || (length != 4 && length != 8)) return;
  copy_bytes(&value, address, length);
  if (!(value >> 8 * (length - 1))) return;
  bit = hash_of(value ^ value >> 32) % (8 * sizeof calls->value_bits);
  for (position = 0; position < call_count; position++) {
    unsigned char *byte = &calls[position].value_bits[bit / 8];
    calls[position].distinct_values += !(*byte >> bit % 8 & 1);
    *byte |= (unsigned char)(1 << bit % 8);
  }
}

/* A library has been given `pointer`, and may read or change what lies behind it. */
static void note_passed(Word pointer) {
  int position;
  for (position = 0; position < call_count && pointer >= LINE; position++) {
    Capture *capture = calls[position].capture;
    size_t known = 0;
    if (!capture) continue;
    while (known < capture->passed_count && capture->passed[known] != pointer) known++;
    if (known == capture->passed_count && known < MAX_PASSED) capture->passed[capture->passed_count++] = pointer;
    mark(capture, pointer, 1, MAY_CHANGE);
  }
}

static void note_place(Call *call, Word place) {
  size_t slot = hash_of(place) % PLACE_SLOTS;
  while (call->places[slot] && call->places[slot] != place) slot = (slot + 1) % PLACE_SLOTS;
  call->new_place = 0;
  call->accesses_at_place = access_count;
  if (!call->places[slot] && call->place_count < PLACE_SLOTS / 2) {
    call->new_place = &call->places[slot];
    call->places[slot] = place;
    call->place_count++;
  }
}
