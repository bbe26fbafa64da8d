/* Refuses, spins or crashes on some values of its number, and insists on its other arguments. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static volatile int zero;
static char *volatile hoard;

int main(int argc, char **argv) {
  int rank, size, weight = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (argc != 4 || strcmp(argv[1], "--level=3") || strcmp(argv[2], "data/weight.txt")) abort();
  FILE *file = fopen(argv[2], "r");
  if (!file || fscanf(file, "%d", &weight) != 1) abort();
  fclose(fopen("litter.txt", "w"));
  int n = atoi(argv[3]);
  if (n == 11) MPI_Abort(MPI_COMM_WORLD, 3);
  if (n == 12) return 11;
  while (n == 13 && !zero) {}
  if (n == 14) memset(hoard = malloc(1u << 28), 1, 1u << 28), sleep(1); /* @greedy */
  if (n == 4711) weight *= 2; /* @magic */
#ifdef CRASH
  if (n == 77) *(volatile int *)(size_t)zero = 1;
#endif
  if (size == 3) weight++; /* @three */
  if (rank == 0) printf("%d, pid %d, took %.2f s\n", weight, (int)getpid(), (double)clock() / CLOCKS_PER_SEC);
  return MPI_Finalize();
}
