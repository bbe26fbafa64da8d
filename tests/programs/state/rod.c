#include "rod.h"

#include <stdio.h>

int my_rank = -1;
static int largest_cut = 0;
static double weights[] = {0.5, 1};

void start(int *argc, char ***argv) {
  MPI_Init(argc, argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &my_rank);
}

int read_rod(const char *path, Rod *rod) {
  FILE *deck = fopen(path, "r");
  rod->scheme = AVERAGE;
  rod->damps = 0, rod->source_count = 0, rod->sources = NULL;
  if (!deck || fscanf(deck, "cells %d", &rod->cell_count) != 1) return 1;
  for (int i = 0; i < rod->cell_count && i < MAX_CELLS; i++) rod->cells[i] = i * i + 10 * my_rank;
  return fclose(deck);
}

/* Both ranks send first, which works only while MPI buffers the message. */
void swap_ends(Rod *rod) {
  MPI_Send(&rod->cells[1], 1, MPI_DOUBLE, 1 - my_rank, 0, MPI_COMM_WORLD);
  MPI_Recv(&rod->ghost, 1, MPI_DOUBLE, 1 - my_rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  rod->ghost *= weights[0];
}

static void damp(Rod *rod) {
  for (int i = 0; i < rod->cell_count; i++) rod->cells[i] *= weights[0];
  if (largest_cut == 2) {
    rod->cells[0] = -rod->cells[2];
  }
}

double advance(Rod *rod, double factor) {
  for (int i = 0; i + 1 < rod->cell_count; i++) {
    if (rod->scheme == UPWIND) {
      rod->cells[i] = factor * rod->cells[i + 1];
    } else {
      rod->cells[i] = factor * (rod->cells[i] + rod->cells[i + 1]);
    }
  }
  for (int i = 0; i < rod->source_count; i++) {
    rod->cells[i] += rod->sources[i];
  }
  if (rod->damps) {
    damp(rod);
  }
  return weights[1] * rod->filter(rod->cells[0]);
}
