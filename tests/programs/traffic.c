/* traffic PATTERN ROUNDS: loops of small messages. Rank 0 prints how many were received in all. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int rank, size;

/* Between ranks 0 and 1, 2 and 3, and so on. */
static long bounce(int source, int tag, int count) {
  static int values[64];
  if (rank % 2 == 0) MPI_Send(values, count, MPI_INT, rank ^ 1, tag, MPI_COMM_WORLD);
  MPI_Recv(values, count, MPI_INT, source, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  if (values[0] < 0) abort();
  if (rank % 2 == 1) MPI_Send(values, count, MPI_INT, rank ^ 1, tag, MPI_COMM_WORLD);
  return 1;
}

/* With both neighbours on a ring, in a datatype that is made anew, and then a sum. */
static long halo(void) {
  double in[2] = {0}, out = rank, sum;
  MPI_Request requests[4];
  MPI_Datatype type;
  MPI_Type_contiguous(1, MPI_DOUBLE, &type);
  MPI_Type_commit(&type);
  for (int side = 0; side < 2; side++)
    MPI_Irecv(&in[side], 1, type, (rank + size - 1 + 2 * side) % size, side, MPI_COMM_WORLD, &requests[side]);
  for (int side = 0; side < 2; side++)
    MPI_Isend(&out, 1, type, (rank + size + 1 - 2 * side) % size, side, MPI_COMM_WORLD, &requests[2 + side]);
  MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
  MPI_Type_free(&type);
  out = in[0] + in[1];
  MPI_Allreduce(&out, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  return 2;
}

/* Rank 0 answers each of the others, in the order in which they ask. */
static long farm(void) {
  int task = 0;
  MPI_Status status;
  if (rank != 0) {
    MPI_Send(&task, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    MPI_Recv(&task, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &status);
    return 1;
  }
  for (int asked = 1; asked < size; asked++) {
    MPI_Recv(&task, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &status);
    MPI_Send(&asked, 1, MPI_INT, status.MPI_SOURCE, 0, MPI_COMM_WORLD);
  }
  return size - 1;
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  /* plain, tags that count, wildcards, noise, halo, farm */
  char pattern = argv[1][0];
  const char *ending = argc > 3 ? argv[3] : "";
  long rounds = atol(argv[2]), mine = 0, all = 0;
  unsigned noise = 1;
  for (long round = 0; round < rounds; round++) {
    noise = noise * 1664525u + 1013904223u;
    int tag = pattern == 't' ? (int)round : pattern == 'n' ? (int)(noise >> 17) : 0;
    int count = pattern == 'n' ? 1 + (int)(noise >> 8) % 64 : 1;
    int source = pattern == 'w' ? MPI_ANY_SOURCE : rank ^ 1;
    mine += pattern == 'h' ? halo() : pattern == 'f' ? farm() : bounce(source, tag, count);
  }
  if (!strcmp(ending, "deadlock")) MPI_Recv(&all, 1, MPI_LONG, rank ^ 1, 9, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  if (!strcmp(ending, "crash") && sleep(1) == 0 && rank == 1) raise(SIGSEGV); /* @crash */
  if (!strcmp(ending, "unreceived") && rank == 0) MPI_Send(&mine, 1, MPI_LONG, 1, 9, MPI_COMM_WORLD); /* @unreceived */
  MPI_Reduce(&mine, &all, 1, MPI_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
  if (rank == 0) printf("%ld\n", all);
  return MPI_Finalize();
}
