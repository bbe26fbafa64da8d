/* Rank 1 sends as many numbers as the first argument says. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static void usage(void) { /* @usage */
  puts("usage: waived COUNT"); /* @advise */
}

int main(int argc, char **argv) {
  int rank, value = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  int count = atoi(argv[1]);
  if (count == 977) /* @test */
    usage(); /* @call */
  for (int i = 0; i < count && i < 9; i++) { /* @loop */
    if (rank == 1)
      MPI_Send(&i, 1, MPI_INT, 0, 0, MPI_COMM_WORLD); /* @send */
    else if (rank == 0)
      MPI_Recv(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* @receive */
  }
  MPI_Finalize();
  return 0;
}
