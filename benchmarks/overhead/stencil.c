/* Heat flow on a plate: a five-point sweep, then a limiter that branches on the data.
 * usage: stencil SIDE STEPS */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static void exchange(double *grid, int side, int rank, int size) {
  int up = rank > 0 ? rank - 1 : MPI_PROC_NULL, down = rank + 1 < size ? rank + 1 : MPI_PROC_NULL;
  MPI_Sendrecv(grid + side, side, MPI_DOUBLE, up, 0, grid + (side - 1) * side, side, MPI_DOUBLE, down, 0,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Sendrecv(grid + (side - 2) * side, side, MPI_DOUBLE, down, 1, grid, side, MPI_DOUBLE, up, 1, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
}

static void sweep(const double *from, double *to, int side) {
#pragma omp parallel for
  for (int row = 1; row < side - 1; row++)
    for (int column = 1; column < side - 1; column++) {
      int at = row * side + column;
      to[at] = 0.25 * (from[at - 1] + from[at + 1] + from[at - side] + from[at + side]);
    }
}

/* Gives the largest change. */
static double limit(const double *from, double *to, int side, double most) {
  double largest = 0;
#pragma omp parallel for reduction(max : largest)
  for (int row = 1; row < side - 1; row++)
    for (int column = 1; column < side - 1; column++) {
      int at = row * side + column;
      double change = from[at] - to[at];
      if (change > most)
        change = most;
      else if (change < -most)
        change = -most;
      if (change > largest) largest = change;
      to[at] += change;
    }
  return largest;
}

int main(int argc, char **argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (argc != 3) MPI_Abort(MPI_COMM_WORLD, 2);
  int side = atoi(argv[1]), steps = atoi(argv[2]);
  double *grid = calloc((size_t)side * side, sizeof *grid), *next = calloc((size_t)side * side, sizeof *next);
  for (int at = 0; at < side * side; at++) grid[at] = at % 97;

  double largest = 0;
  for (int step = 0; step < steps; step++) {
    exchange(grid, side, rank, size);
    sweep(grid, next, side);
    largest = limit(next, grid, side, 0.5);
    MPI_Allreduce(MPI_IN_PLACE, &largest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  }
  if (rank == 0) printf("result %.6g %.6g\n", largest, grid[side * side / 2 + side / 2]);
  free(grid);
  free(next);
  return MPI_Finalize();
}
