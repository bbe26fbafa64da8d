/* Chains of tail calls that are far too long for the stack. It is valid C and C++. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

long elsewhere(long n, long total);
long step(long n);
static long visits;

static long sum(long n, long total) {
  if (n == 0) return total;
  return sum(n - 1, total + n % 7);
}

static int is_odd(long n);
static int is_even(long n) { return n == 0 ? 1 : is_odd(n - 1); }
static int is_odd(long n) { return n == 0 ? 0 : is_even(n - 1); }

static void visit(long n) {
  visits += step(n);
  if (n < 0)
    abort(); /* @never */
  else if (n > 0)
    visit(n - 1);
}

static long count(long n) { return n ? 1 + count(n - 1) : 0; }

static long single_exit(long n, long total) {
  long result;
  if (n == 0)
    result = total;
  else
    result = single_exit(n - 1, total + 2);
  return result;
}

static long pointed(long n);
static long (*volatile pointer)(long) = pointed;
static long pointed(long n) { return n ? pointer(n - 1) : 5; }

static long report(long total) {
  MPI_Barrier(MPI_COMM_WORLD); /* @barrier */
  return total;
}

long here(long n, long total) {
  if (n == 0) return report(total);          /* @last */
  return elsewhere(n - 1, total + step(n));  /* @onward */
}

static void finish(long n) {
  printf("%ld\n", n);
  MPI_Finalize();
  exit(0);
}

static void wind_down(long n) {
  if (n > 0) {
    wind_down(n - 1);
    return; /* @never */
  }
  finish(visits);
}

int main(int argc, char **argv) {
  long n = 1000000L * argc;
  MPI_Init(&argc, &argv);
  visit(n);
  printf("%ld %d %ld %ld %ld %ld ", sum(n, 0), is_even(n), count(n), single_exit(n, 0), pointed(n), here(n, 0));
  wind_down(n);
  return 1; /* @never */
}
