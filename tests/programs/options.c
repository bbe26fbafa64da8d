/* Has code behind a flag, a keyword, a number, an environment variable and the keys of a deck. */
#include <getopt.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void read_deck(const char *path) {
  char key[32], value[32];
  FILE *deck = fopen(path, "r");
  while (deck && fscanf(deck, "%31s %31s", key, value) == 2) {
    if (!strcmp(key, "mesh") && !strcmp(value, "hexagons")) puts("hex mesh");
    if (!strcmp(key, "plot")) puts("writes a plot");
    if (!strcmp(key, "cells") && atoll(value) == 0x123456789abcdef) puts("magic cells");
  }
}

int main(int argc, char **argv) {
  static struct option longs[] = {{"steps", 1, 0, 's'}, {"listen", 0, 0, 'l'}, {0}};
  int is_safe = 0;
  MPI_Init(&argc, &argv);
  for (int c; (c = getopt_long(argc, argv, "eim:x:", longs, 0)) != -1;) {
    if (c == 'e') puts("flag e");
    if (c == 'i') is_safe = 1;
    if (c == 'l') puts("forbidden");
    if (c == 'm' && !strcmp(optarg, "embedded")) puts("method embedded");
    if (c == 's' && atoi(optarg) > 900) puts("many steps");
  }
  if (!is_safe) puts("forbidden");
  if (getenv("SOLVER_TRACE")) puts("traces");
  read_deck("deck.in");
  return MPI_Finalize();
}
