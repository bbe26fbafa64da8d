/* The variance of one number from each worker, in two phases: the mean, then the distances from it.
 * All messages have one tag, and the master takes answers in whichever order they come. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static void master(int workers, int rounds) {
  for (int round = 1; round <= rounds; round++) {
    int sum = 0, squares = 0, answer;
    for (int worker = 1; worker <= workers; worker++)
      MPI_Send(&round, 1, MPI_INT, worker, 0, MPI_COMM_WORLD);
    for (int left = workers; left > 0; left--) {
      MPI_Recv(&answer, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      sum += answer;
    }
    int mean = sum / workers;
    for (int worker = 1; worker <= workers; worker++)
      MPI_Send(&mean, 1, MPI_INT, worker, 0, MPI_COMM_WORLD);
    for (int left = workers; left > 0; left--) {
      MPI_Recv(&answer, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      squares += answer;
    }
    printf("%d %d\n", mean, squares / workers);
  }
}

static void worker(int rank, int rounds) {
  for (int round = 1; round <= rounds; round++) {
    int scale, mean;
    MPI_Recv(&scale, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    int number = 10 * rank * scale;
    MPI_Send(&number, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    MPI_Recv(&mean, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    int square = (number - mean) * (number - mean);
    MPI_Send(&square, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
  }
}

int main(int argc, char **argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  int rounds = argc > 1 ? atoi(argv[1]) : 1;
  if (size < 2 || rounds < 1 || rounds > 100)
    MPI_Abort(MPI_COMM_WORLD, 2);
  if (rank == 0)
    master(size - 1, rounds);
  else
    worker(rank, rounds);
  MPI_Finalize();
  return 0;
}
