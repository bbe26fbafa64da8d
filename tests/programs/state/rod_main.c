#include <stdio.h>
#include <stdlib.h>

#include "rod.h"

#define FACTOR 0.5

static double offset;

static double shifted(double value) { return value + offset; }

int main(int argc, char **argv) {
  int steps = 0, size;
  Rod rod;
  start(&argc, &argv);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  rod.cells = malloc(MAX_CELLS * sizeof *rod.cells);
  rod.filter = shifted;
  offset = 100;
  if (argc != 2 || size != 2) return 2;
  if (read_rod(argv[1], &rod)) return 1;
  for (; steps < 2; steps++) printf("%g\n", advance(&rod, FACTOR));
  swap_ends(&rod);
  return MPI_Finalize();
}
