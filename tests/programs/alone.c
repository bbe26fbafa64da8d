/* A library to preload in MPICH's place. Each rank of traffic.c then runs by itself, as rank PMI_RANK of
 * PMI_SIZE: whatever it waits for is there at once, and wildcards take the other ranks in turn. */
#include <mpi.h>
#include <stdlib.h>

#define RANK atoi(getenv("PMI_RANK"))
#define SIZE atoi(getenv("PMI_SIZE"))
#define CALL(name, parameters, ...) \
  int PMPI_##name parameters {      \
    __VA_ARGS__;                    \
    return MPI_SUCCESS;             \
  }
#define TRANSFER void *data, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm
#define REDUCTION const void *from, void *to, int count, MPI_Datatype type, MPI_Op operation

static int requests, turns;

static void arrive(int source, int tag, MPI_Status *status) {
  if (source == MPI_ANY_SOURCE) source = (RANK + 1 + turns++ % (SIZE - 1)) % SIZE;
  *status = (MPI_Status){.count_lo = 1, .MPI_SOURCE = source, .MPI_TAG = tag};
}

CALL(Init, (int *argc, char ***argv))
CALL(Finalize, (void))
CALL(Query_thread, (int *level), *level = MPI_THREAD_SINGLE)
CALL(Comm_rank, (MPI_Comm comm, int *rank), *rank = RANK)
CALL(Comm_size, (MPI_Comm comm, int *size), *size = SIZE)
CALL(Comm_get_attr, (MPI_Comm comm, int key, void *value, int *found), *found = 0)
CALL(Comm_test_inter, (MPI_Comm comm, int *inter), *inter = 0)

CALL(Comm_group, (MPI_Comm comm, MPI_Group *group), *group = comm == MPI_COMM_WORLD)
CALL(Group_size, (MPI_Group is_world, int *size), *size = is_world ? SIZE : 1)
CALL(Group_free, (MPI_Group *group))
CALL(Group_translate_ranks, (MPI_Group is_world, int count, const int *mine, MPI_Group world, int *ranks),
     while (count--) ranks[count] = is_world ? mine[count] : RANK)

CALL(Is_thread_main, (int *is_main), *is_main = 1)
int PMPI_Comm_create_keyval(MPI_Comm_copy_attr_function *copy, MPI_Comm_delete_attr_function *delete, int *key, void *state) {
  return MPI_ERR_OTHER;
}
CALL(Initialized, (int *is_up), *is_up = 0)
CALL(Finalized, (int *is_over), *is_over = 0)

CALL(Reduce, (REDUCTION, int root, MPI_Comm comm))
CALL(Allreduce, (REDUCTION, MPI_Comm comm))

CALL(Send, (const TRANSFER))
CALL(Recv, (TRANSFER, MPI_Status *status), arrive(peer, tag, status))
CALL(Isend, (const TRANSFER, MPI_Request *request), *request = ++requests)
CALL(Irecv, (TRANSFER, MPI_Request *request), *request = ++requests)
CALL(Waitall, (int count, MPI_Request *all, MPI_Status *statuses),
     while (count--) all[count] = MPI_REQUEST_NULL, arrive(0, 0, &statuses[count]))
CALL(Test_cancelled, (const MPI_Status *status, int *cancelled), *cancelled = 0)

/* A derived type is its one element. MPICH's basic types hold their sizes. */
CALL(Type_contiguous, (int count, MPI_Datatype old, MPI_Datatype *type), *type = old)
CALL(Type_commit, (MPI_Datatype *type))
CALL(Type_free, (MPI_Datatype *type))
CALL(Type_size_x, (MPI_Datatype type, MPI_Count *size), *size = type >> 8 & 0xff)
