/* Each mode shows something that may be a bug, or needs its input to agree with the rank count. */
#include <assert.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  int rank, size, status = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
#if defined GRID
  int value[128] = {0};
  for (int i = 1; i + 1 < argc; i += 2) value[argv[i][1] & 127] = atoi(argv[i + 1]);
  status = value['i'] < 1 || value['j'] < 1 || (long)value['i'] * value['j'] != size;
  if (!status) MPI_Barrier(MPI_COMM_WORLD);
#elif defined HALO
  /* Each rank should start from the last value of the rank before it. */
  double mine = 0, norm;
  for (int i = 1; i <= 12 / size; i++) mine += i * 0.7;
  MPI_Reduce(&mine, &norm, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
  if (rank == 0) printf("norm %.6f\n", norm);
  if (size == 3) puts("FAILED"), status = 1;
#elif defined ENDLESS
  for (volatile int i = 0; i < 8;)
    if (i < atoi(argv[1])) i++;
#elif defined ABORTS
  int steps = atoi(argv[1]);
  if (steps == 50) {
    fprintf(stderr, "that is too many steps\n");
    abort();
  }
  assert(steps != 0); /* @assertion */
#elif defined THREADS
  int team = 0;
#pragma omp parallel reduction(+ : team)
  team++;
  printf("%.2f\n", 7.3 + 0.61 * (team > 1));
#endif
  MPI_Finalize();
  return status;
}
