/* Prints a banner, a result and a timing, and writes results to files. Each FAULT changes one result. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <time.h>

#ifndef FAULT
#define FAULT 0
#endif

int main(int argc, char **argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  double start = MPI_Wtime(), part = 0, sum;
  for (int i = rank; i < 12; i += size) part += i + (FAULT == 3) * rank;
  MPI_Reduce(&part, &sum, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
  if (rank == 0) {
    struct utsname machine;
    uname(&machine);
    printf("built %s\n", __DATE__);
    printf("%d ranks on %s %s, home %s\n", size, machine.nodename, machine.release, getenv("HOME"));
    printf("time = %.5e, sum = %.1f, wall = %.2f\n", FAULT == 1 ? 0.027 : 0.015, sum, MPI_Wtime() - start);
    char name[64];
    time_t now = time(NULL);
    strftime(name, sizeof name, "field-%Y%m%d.txt", localtime(&now));
    FILE *field = fopen(name, "w");
    for (int i = 1; i <= 3000; i++) fprintf(field, "%.8e\n", FAULT == 2 && i == 1500 ? 0 : 1.0 / i);
    fclose(field);
  }
  MPI_Finalize();
}
