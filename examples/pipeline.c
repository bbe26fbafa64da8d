/* The first rank makes as many items as the argument says. Each later one changes them, and the last prints them. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { ITEM, END };

static void produce(int items) {
  for (int item = 0; item < items; item++)
    MPI_Send(&item, 1, MPI_INT, 1, ITEM, MPI_COMM_WORLD);
  MPI_Send(NULL, 0, MPI_INT, 1, END, MPI_COMM_WORLD);
}

static void stage(int rank, int is_last) {
  for (;;) {
    int item;
    MPI_Status status;
    MPI_Recv(&item, 1, MPI_INT, rank - 1, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    if (status.MPI_TAG == END)
      break;
    item = 2 * item + rank;
    if (is_last)
      printf("%d\n", item);
    else
      MPI_Send(&item, 1, MPI_INT, rank + 1, ITEM, MPI_COMM_WORLD);
  }
  if (!is_last)
    MPI_Send(NULL, 0, MPI_INT, rank + 1, END, MPI_COMM_WORLD);
}

int main(int argc, char **argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  int items = argc > 1 ? atoi(argv[1]) : 1;
  if (size < 2 || items < 0 || items > 100)
    MPI_Abort(MPI_COMM_WORLD, 2);
  if (rank == 0)
    produce(items);
  else
    stage(rank, rank == size - 1);
  MPI_Finalize();
  return 0;
}
