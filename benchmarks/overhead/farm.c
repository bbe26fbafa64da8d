/* A master hands out ranges of numbers, and workers find the longest Collatz sequence in each.
 * usage: farm TASKS */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { WORK, STOP, RANGE = 128 };

static int length(long number) {
  int steps = 0;
  while (number != 1) {
    number = number % 2 ? 3 * number + 1 : number / 2;
    steps++;
  }
  return steps;
}

static void worker(void) {
  int longest = 0;
  for (;;) {
    long first;
    MPI_Status status;
    MPI_Send(&longest, 1, MPI_INT, 0, WORK, MPI_COMM_WORLD);
    MPI_Recv(&first, 1, MPI_LONG, 0, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    if (status.MPI_TAG == STOP) return;
    longest = 0;
    for (long number = first; number < first + RANGE; number++) {
      int steps = length(number);
      if (steps > longest) longest = steps;
    }
  }
}

static void master(int tasks, int workers) {
  int longest = 0;
  for (long task = 0; task < tasks + workers; task++) {
    int answer;
    long first = 1 + task * RANGE;
    MPI_Status status;
    MPI_Recv(&answer, 1, MPI_INT, MPI_ANY_SOURCE, WORK, MPI_COMM_WORLD, &status);
    if (answer > longest) longest = answer;
    MPI_Send(&first, 1, MPI_LONG, status.MPI_SOURCE, task < tasks ? WORK : STOP, MPI_COMM_WORLD);
  }
  printf("result %d\n", longest);
}

int main(int argc, char **argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (argc != 2 || size < 2) MPI_Abort(MPI_COMM_WORLD, 2);
  if (rank == 0)
    master(atoi(argv[1]), size - 1);
  else
    worker();
  return MPI_Finalize();
}
