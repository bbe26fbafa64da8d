#include <stdlib.h>
#include <string.h>

#include "grid.h"

Patch *patches;
int patch_count = 2, width = 3, uses_corners;
double seconds;

double squared(double x) { return x * x; }

static int run(int argc, char **argv) {
  int rank, size, visits[2] = {10, 20};
  double scale = 0.5, answer;
  Settings settings = {"the grid", MPI_COMM_NULL, MPI_SUM, squared, &scale};
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Comm_split(MPI_COMM_WORLD, rank / 2, rank, &settings.half);
  uses_corners = argc > 1 && !strcmp(argv[1], "--corners");
  patches = malloc(1000 * sizeof *patches);
  for (int p = 0; p < 1000; p++) {
    patches[p].cells = malloc(2 * sizeof(double **));
    for (int v = 0; v < 2; v++) {
      patches[p].cells[v] = malloc(width * sizeof(double *));
      for (int i = 0; i < width; i++) {
        patches[p].cells[v][i] = malloc(2 * sizeof(double));
        for (int j = 0; j < 2; j++) patches[p].cells[v][i][j] = 1 + rank + p + 2 * v + 3 * i + 5 * j;
      }
    }
    patches[p].corner = &patches[p].cells[1][0][0];
  }
  smooth(visits);
  total(&settings);
  if (rank > 0) work();
  for (int worker = 1; rank == 0 && worker < size; worker++)
    for (int task = 2; task >= -1; task--) {
      MPI_Send(&task, 1, MPI_INT, worker, 5, MPI_COMM_WORLD);
      if (task >= 0) MPI_Recv(&answer, 1, MPI_DOUBLE, worker, 6, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
  MPI_Comm_free(&settings.half);
  return MPI_Finalize();
}

/* No set-up is mined through a pointer, so the tests of this program load their state. */
int main(int argc, char **argv) {
  int (*const start)(int, char **) = run;
  return start(argc, argv);
}
