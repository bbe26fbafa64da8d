/* Smooths a line of cells that is split between the ranks, for as many steps as the argument says. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { CELLS = 8 };

struct part {
  int rank, size;
  double cells[CELLS + 2];
};

static void exchange(struct part *part) {
  MPI_Request requests[4];
  MPI_Status statuses[4];
  int count = 0;
  if (part->rank > 0) {
    MPI_Irecv(&part->cells[0], 1, MPI_DOUBLE, part->rank - 1, 0, MPI_COMM_WORLD, &requests[count++]);
    MPI_Isend(&part->cells[1], 1, MPI_DOUBLE, part->rank - 1, 0, MPI_COMM_WORLD, &requests[count++]);
  }
  if (part->rank < part->size - 1) {
    MPI_Irecv(&part->cells[CELLS + 1], 1, MPI_DOUBLE, part->rank + 1, 0, MPI_COMM_WORLD, &requests[count++]);
    MPI_Isend(&part->cells[CELLS], 1, MPI_DOUBLE, part->rank + 1, 0, MPI_COMM_WORLD, &requests[count++]);
  }
  MPI_Waitall(count, requests, statuses);
}

int main(int argc, char **argv) {
  struct part part = {0};
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &part.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &part.size);
  int steps = argc > 1 ? atoi(argv[1]) : 1;
  if (steps < 1 || steps > 100)
    MPI_Abort(MPI_COMM_WORLD, 2);
  for (int i = 1; i <= CELLS; i++)
    part.cells[i] = part.rank;
  for (int step = 0; step < steps; step++) {
    exchange(&part);
    for (int i = 1; i <= CELLS; i++)
      part.cells[i] = (part.cells[i - 1] + part.cells[i + 1]) / 2;
  }
  printf("%.3f\n", part.cells[CELLS]);
  MPI_Finalize();
  return 0;
}
