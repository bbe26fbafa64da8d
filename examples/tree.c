/* Adds up one number from each rank along a binomial tree, as often as the argument says. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static int reduce(int sum, int rank, int size) {
  for (int mask = 1; mask < size; mask <<= 1) {
    int partner = rank ^ mask, part;
    if (rank & mask) {
      MPI_Send(&sum, 1, MPI_INT, partner, 0, MPI_COMM_WORLD);
      break;
    }
    if (partner < size) {
      MPI_Recv(&part, 1, MPI_INT, partner, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      sum += part;
    }
  }
  return sum;
}

int main(int argc, char **argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  int rounds = argc > 1 ? atoi(argv[1]) : 1;
  if (rounds < 1 || rounds > 100)
    MPI_Abort(MPI_COMM_WORLD, 2);
  for (int round = 1; round <= rounds; round++) {
    int sum = reduce(rank * round, rank, size);
    if (rank == 0)
      printf("%d\n", sum);
  }
  MPI_Finalize();
  return 0;
}
