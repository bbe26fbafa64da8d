/* Times one ping-pong with and without vali, in turns so short that both meet the machine in the same state.
 * Compile it once plainly with -DPLAIN, and link that with the measured one. It prints medians. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { TURNS = 501, ROUNDS = 1000 };

#ifdef PLAIN
/* vali would lead calls of PMPI_Send by that name to its wrappers too. */
#define LOOK_UP(name) ({ static __typeof__(name) *found; found ? found : (found = dlsym(RTLD_DEFAULT, #name)); })
#define MPI_Send LOOK_UP(PMPI_Send)
#define MPI_Recv LOOK_UP(PMPI_Recv)
#define play play_plainly
#endif

/* Gives the seconds that one message takes. */
double play(int rank) {
  int ball = 0;
  double start = MPI_Wtime();
  for (int round = 0; round < ROUNDS; round++) {
    if (rank == 0) MPI_Send(&ball, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    MPI_Recv(&ball, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    ball++;
    if (rank == 1) MPI_Send(&ball, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
  }
  return (MPI_Wtime() - start) / ROUNDS / 2;
}

#ifndef PLAIN
double play_plainly(int rank);

static int compare(const void *one, const void *other) {
  double difference = *(const double *)one - *(const double *)other;
  return (difference > 0) - (difference < 0);
}

static double median(double *all) {
  qsort(all, TURNS, sizeof *all, compare);
  return all[TURNS / 2];
}

int main(int argc, char **argv) {
  int rank;
  double plain[TURNS], ratios[TURNS];
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int turn = 0; turn < TURNS; turn++) {
    plain[turn] = play_plainly(rank);
    ratios[turn] = play(rank) / plain[turn];
  }
  if (rank == 0) printf("%.0f ns | %.3f\n", 1e9 * median(plain), median(ratios));
  return MPI_Finalize();
}
#endif
