/* Notes what watched calls pass to MPI, whose own reads and writes are not seen. The wrappers that call these functions
   are generated from vali's table of MPI functions. Clocks are wrapped in the same way. */

#define WORD_PARAMETERS \
  Word a0, Word a1, Word a2, Word a3, Word a4, Word a5, Word a6, Word a7, Word a8, Word a9, Word a10, Word a11, Word a12
#define WORD_ARGUMENTS a0, a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12

/* Wraps a function that takes only integers and pointers, each of which Linux passes as one word. `notes` runs first,
   if a call is being watched. */
#define WRAP(result, name, needs, notes)                        \
  result real_##name(WORD_PARAMETERS) __asm__("__real_" #name); \
  DEFINE(result, __wrap_##name, (WORD_PARAMETERS)) {            \
    int position;                                               \
    for (position = 0; position < call_count; position++)       \
      calls[position].services |= needs;                        \
    if (call_count) {                                           \
      notes                                                     \
    }                                                           \
    return real_##name(WORD_ARGUMENTS);                         \
  }

#ifdef VALI_RECORDS_MPI
#define OMPI_SKIP_MPICXX
#define MPICH_SKIP_MPICXX
#include <mpi.h>

static int is_capturing(void) { return call_count && calls[call_count - 1].capture; }

/* Of a longer receive buffer, or of one with gaps, only the bytes that change are a result. */
#define MAX_FILLED_BYTES 4096

static void note_buffer(Word buffer, Word count, Word datatype, int access) {
  MPI_Aint lower_bound, extent;
  int size;
  if (!is_capturing() || buffer == (Word)MPI_IN_PLACE || (MPI_Datatype)datatype == MPI_DATATYPE_NULL || (int)count <= 0) return;
  PMPI_Type_get_extent((MPI_Datatype)datatype, &lower_bound, &extent);
  PMPI_Type_size((MPI_Datatype)datatype, &size);
  if (access == FILL && (extent != size || (int)count * extent > MAX_FILLED_BYTES)) access = MAY_CHANGE;
  note_access(buffer + (Word)lower_bound, (Word)((int)count * extent), access);
}

/* The bits of a handle, which is an `int` in some MPIs and a pointer in others. */
#define BITS_OF(handle) (sizeof(handle) == 4 ? (uint32_t)(Word)(handle) : (Word)(handle))

/* Adds a communicator's description: its handle, its members' ranks in the world, and the size and the periodicity of
   each dimension of its grid. Each of the two lists starts with its length. */
static void describe(Capture *capture, MPI_Comm comm) {
  Word *words = capture->mpi_words + capture->mpi_word_count;
  int size, member, topology, dimensions = 0, sizes[16], periods[16], coordinates[16];
  MPI_Group group, world;
  PMPI_Comm_size(comm, &size);
  if (capture->mpi_word_count + (size_t)size + 40 > MAX_MPI_WORDS) return;
  PMPI_Comm_group(comm, &group);
  PMPI_Comm_group(MPI_COMM_WORLD, &world);
  *words++ = BITS_OF(comm);
  *words++ = (Word)size;
  for (member = 0; member < size; member++) {
    int in_world;
    PMPI_Group_translate_ranks(group, 1, &member, world, &in_world);
    *words++ = (Word)in_world;
  }
  PMPI_Group_free(&group);
  PMPI_Group_free(&world);
  PMPI_Topo_test(comm, &topology);
  if (topology == MPI_CART) PMPI_Cartdim_get(comm, &dimensions);
  if (dimensions > 16) dimensions = 0;
  if (dimensions) PMPI_Cart_get(comm, dimensions, sizes, periods, coordinates);
  *words++ = 2 * (Word)dimensions;
  for (member = 0; member < dimensions; member++) {
    *words++ = (Word)sizes[member];
    *words++ = (Word)periods[member];
  }
  capture->mpi_word_count = (size_t)(words - capture->mpi_words);
}

static int is_described(const Capture *capture, MPI_Comm comm) {
  const Word *words = capture->mpi_words;
  while (words < capture->mpi_words + capture->mpi_word_count && *words != BITS_OF(comm)) {
    words += 2 + words[1];
    words += 1 + words[0];
  }
  return words < capture->mpi_words + capture->mpi_word_count;
}

static void note_communicator(Word handle) {
  const MPI_Comm comm = (MPI_Comm)handle;
  int position, is_inter;
  if (!is_capturing() || comm == MPI_COMM_NULL || comm == MPI_COMM_WORLD || comm == MPI_COMM_SELF) return;
  PMPI_Comm_test_inter(comm, &is_inter);
  for (position = 0; position < call_count && !is_inter; position++)
    if (!is_described(calls[position].capture, comm)) describe(calls[position].capture, comm);
}

static void note_other_communication(void) {
  int position;
  for (position = 0; position < call_count && is_capturing(); position++) calls[position].capture->has_other_communication = 1;
}

/* Whether the next message to be received was chosen by a wildcard, that of a probe included. */
static int has_seen_wildcard;

static void note_source(Word source) { has_seen_wildcard |= (int)source == MPI_ANY_SOURCE; }

static void note_message(int is_sent, Word buffer, int count, Word datatype, int peer, int tag, Word comm) {
  MPI_Aint lower_bound, extent;
  int position;
  if (!is_capturing() || peer == MPI_PROC_NULL) return;
  PMPI_Type_get_extent((MPI_Datatype)datatype, &lower_bound, &extent);
  for (position = 0; position < call_count; position++) {
    Capture *capture = calls[position].capture;
    Record record = {capture->message_words, capture->message_word_count};
    const size_t length = (size_t)count * (size_t)extent;
    if ((MPI_Comm)comm != MPI_COMM_WORLD || count < 0 || (length && !buffer) || record.length + 8 + length / 8 > MAX_MPI_WORDS) {
      capture->has_other_communication = 1;
      continue;
    }
    put(&record, (Word)is_sent);
    put(&record, (Word)(!is_sent && has_seen_wildcard));
    put(&record, (Word)peer);
    put(&record, (Word)tag);
    put(&record, (Word)count);
    put(&record, BITS_OF((MPI_Datatype)datatype));
    put_bytes(&record, (const void *)buffer, length);
    capture->message_word_count = record.length;
  }
  has_seen_wildcard &= is_sent;
}

/* Does what MPI_Recv does, and notes the message. */
int real_receive(void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Status *) __asm__("__real_MPI_Recv");
__attribute__((unused)) static int noted_receive(Word buffer, Word count, Word datatype, Word source, Word tag, Word comm, Word status) {
  MPI_Status local_status, *used = (MPI_Status *)status == MPI_STATUS_IGNORE ? &local_status : (MPI_Status *)status;
  int received, error = real_receive((void *)buffer, (int)count, (MPI_Datatype)datatype, (int)source, (int)tag, (MPI_Comm)comm, used);
  PMPI_Get_count(used, (MPI_Datatype)datatype, &received);
  note_message(0, buffer, received, datatype, used->MPI_SOURCE, used->MPI_TAG, comm);
  return error;
}

/* The rank in MPI_COMM_WORLD. It is 0 before MPI has started. */
static Word world_rank(void) {
  static int rank;
  int has_started, has_ended;
  PMPI_Initialized(&has_started);
  PMPI_Finalized(&has_ended);
  if (has_started && !has_ended) PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return (Word)rank;
}

/* Adds the name and the bits of each predefined handle. */
static void put_handles(Record *record) {
#define PUT_HANDLE(name) put_bytes(record, #name, sizeof #name - 1), put(record, BITS_OF(name));
  VALI_COMMUNICATORS(PUT_HANDLE) VALI_DATATYPES(PUT_HANDLE) VALI_OPERATIONS(PUT_HANDLE) PUT_HANDLE(MPI_REQUEST_NULL)
}

#else

static Word world_rank(void) { return 0; }
static void put_handles(Record *record) { (void)record; }

#endif
