#include "grid.h"

#include <stdio.h>

static long calls;

void smooth(int *visits) {
  const double start = MPI_Wtime();
  for (int p = 0; p < patch_count; p++) {
    double ***cells = patches[p].cells;
    for (int i = 1; i < width; i++) cells[1][i][0] = (cells[1][i - 1][0] + cells[0][i][1]) / 3;
    if (uses_corners) *patches[p].corner += cells[1][1][0] * 2;
    visits[p] += p + 1;
  }
  calls += width - 1;
  seconds += MPI_Wtime() - start;
}

double total(const Settings *settings) {
  double local = 0, all;
  for (int p = 0; p < patch_count; p++) local += settings->weight(patches[p].cells[1][width - 1][0]) * *(double *)settings->scale;
  MPI_Allreduce(&local, &all, 1, MPI_DOUBLE, settings->operation, settings->half);
  printf("%s has %d patches\n", settings->name, patch_count + 1);
  return all;
}

/* Only the ranks above 0 call this. */
void work(void) {
  for (int task;;) {
    MPI_Recv(&task, 1, MPI_INT, 0, 5, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (task < 0) return;
    const double answer = task * 1.5 + width;
    MPI_Send(&answer, 1, MPI_DOUBLE, 0, 6, MPI_COMM_WORLD);
  }
}
