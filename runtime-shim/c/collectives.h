/* Logs a collective with the arguments on which its ranks must agree. */

/* What a rank sends or receives: one count, or a count and a displacement for each rank. Large counts for
 * each rank are not read, so such a part has `places` alone. */
typedef struct {
  const void *buffer;
  MPI_Count count;
  const int *counts, *places;
  MPI_Datatype type;
} part;

/* `parts` are the pieces of its buffers that can be watched. */
typedef struct {
  unsigned number;
  part parts[2];
} meeting;

static unsigned operation_index(const site *here, MPI_Op operation) {
  static const MPI_Op known[] = {OPERATIONS};
  if (!operation || operation == MPI_OP_NULL) return INVALID(here, "is given a null operation");
  for (unsigned i = 1; i < sizeof known / sizeof *known; i++)
    if (known[i] == operation) return i;
  return 0;
}

/* Whether a rank's arguments for sending, or for receiving, mean anything. */
static int takes_part(unsigned shape, int receives, int is_root) {
  if (shape == __vali_bcast) return receives != is_root;
  if (shape == __vali_scatter) return receives || is_root;
  return shape != __vali_no_data && (!receives || is_root || (shape != __vali_gather && shape != __vali_reduce));
}

/* Gives the total count, and leaves in `own` the block that starts lowest. */
static MPI_Count add_up(part *own, int size) {
  MPI_Count total = 0;
  MPI_Aint low, extent;
  int first = -1;
  for (int i = 0; i < size; i++) {
    if (own->counts[i] < 0) return own->counts[i];
    if (own->counts[i] && (first < 0 || own->places[i] < own->places[first])) first = i;
    total += own->counts[i];
  }
  if (first >= 0 && own->type && own->type != MPI_DATATYPE_NULL && !PMPI_Type_get_extent(own->type, &low, &extent)) {
    own->buffer = (const char *)own->buffer + own->places[first] * extent;
    own->count = own->counts[first];
  }
  return total;
}

static int are_all_positive(const int *counts, int size) {
  while (size > 0 && counts[size - 1] > 0) size--;
  return size == 0;
}

static meeting meet(const site *here, unsigned function, int blocks, MPI_Comm comm, unsigned flow, const int *root,
                    const MPI_Op *operation, unsigned shape, part sent, part received) {
  struct __vali_meeting call = {HANDLE(comm), 0, flow, 0, function, blocks ? __vali_blocks : 0, shape};
  meeting met = {0, {sent, received}};
  int inter = 0, rank = 0, peers = is_usable(comm) ? peer_count(comm, &inter) : 0;
  if (peers) PMPI_Comm_size(comm, &call.size), PMPI_Comm_rank(comm, &rank);
  if (operation && !inter) call.operation = operation_index(here, *operation);
  if (root) call.root = *root < 0 ? __vali_invalid : *root;
  if (root && peers && (*root >= peers || (*root < 0 && !(inter && (*root == MPI_ROOT || *root == MPI_PROC_NULL)))))
    INVALID(here, "names root %d of a communicator of %d", *root, peers);
  call.flags |= (inter ? __vali_bridged : 0) | (sent.places || received.places ? __vali_varies : 0);
  for (int side = 0; side < 2; side++) {
    part *own = &met.parts[side];
    if (!peers || inter || own->buffer == MPI_IN_PLACE || !takes_part(shape, side, root && *root == rank)) {
      own->count = 0;
      continue;
    }
    MPI_Count total = own->counts && own->places ? add_up(own, peers) : own->count;
    /* The first rank gets nothing from an exclusive scan. */
    const void *buffer = side && shape == __vali_allreduce && !rank && !own->buffer ? here : own->buffer;
    call.types[side] = check_buffer(here, buffer, total, own->type);
    call.counts[side] = narrowed(total);
    if (own->counts && own->places && are_all_positive(own->counts, peers)) call.flags |= __vali_sends_to_all << side;
    if (!call.types[side] || buffer != own->buffer) own->count = 0;
    int is_spread = shape == __vali_alltoall || shape == (side ? __vali_gather : __vali_scatter) ||
                    (side && shape == __vali_allgather);
    if (is_spread && !own->counts) own->count *= peers;
    if (own->count) check_overlap(here, own->buffer, own->count, own->type, side);
  }
  met.number = __vali_collective(&here->at, &call);
  return met;
}

static void post_meeting(const site *here, const meeting *met, const MPI_Request *request) {
  __vali_keep(HANDLE(*request), request, met->number);
  for (int side = 0; side < 2; side++) {
    const part *own = &met->parts[side];
    start_watch(here, met->number, *request, own->buffer, own->count, own->type, side);
  }
}
