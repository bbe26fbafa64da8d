/* OpenMP's constructs. A marked line is named in the tests; no thread runs one that is marked `never`. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define PRAGMA(text) _Pragma(#text)
#define EACH(kind) PRAGMA(omp parallel for schedule(kind) reduction(+ : sum))

static int counter;
#pragma omp threadprivate(counter)

static int schedules(int n) {
  int sum = 0; /* @sum-0 */
  EACH(static) /* @static */
  for (int i = 0; i < n; i++) {
    if (i >= 0)
      sum += 1; /* @sum-1 */
    else
      sum -= 1; /* @never */
  }
  int first = sum; /* @sum-read */
  EACH(dynamic)
  for (int i = 0; i < n; i++) sum++;
  EACH(guided)
  for (int i = 0; i < n; i++) sum++;
#pragma omp parallel for collapse(2) schedule(runtime) default(none) shared(n) reduction(+ : sum)
  for (int i = 0; i < n; i++)
    for (int j = 0; j < 1; j++) {
      if (j) continue;
      sum++;
    }
  return first + sum;
}

static void orphan(int *cells, int n) {
#pragma omp for nowait /* @orphan */
  for (int i = 0; i < n; i++) cells[i] = i;
}

static int sharing(int n) {
  int cells[64], last = 0, hits = 0;
  int chosen = 0; /* @chosen-0 */
  int scratch = 7; /* @scratch-0 */
#pragma omp parallel private(scratch) /* @region */
  {
    int mine = 0; /* @mine-0 */
    scratch = 1; /* @scratch-1 */
#pragma omp single /* @single */
    {
      mine = 1; /* @mine-1 */
      if (n > 0)
        chosen = 1; /* @chosen-1 */
    }
    counter = abs(chosen); /* @chosen-read */
    counter += abs(mine); /* @mine-read */
    orphan(cells, n);
#pragma omp barrier /* @barrier */
#pragma omp for ordered lastprivate(last) schedule(static, 1)
    for (int i = 0; i < n; i++) {
#pragma omp ordered
      last = cells[i];
    }
#pragma omp critical(tally) /* @critical */
    hits = scratch; /* @scratch-read */
#pragma omp barrier
#pragma omp atomic /* @atomic */
    hits |= 2;
#pragma omp master
    counter = 0;
  }
  return scratch + last + hits; /* @scratch-after */
}

static int sections(void) {
  int a = 0, b = 0, c = 0;
#pragma omp parallel sections /* @sections */
  {
    a = 1;
#pragma omp section
    b = 2;
#pragma omp section
    {
      c = 3;
    }
  }
  return a + b + c;
}

static int fibonacci(int n) {
  int a = n, b = 0; /* @a-0 */
  if (n < 2) return n;
#pragma omp task shared(a)
  if (n > 1) a = fibonacci(n - 1); /* @a-1 */
#pragma omp task shared(b)
  b = fibonacci(n - 2);
#pragma omp taskwait /* @taskwait */
  return a + b; /* @a-read */
}

static int tasks(int n) {
  int x = 0, y = 0, cells[64]; /* @x-0 */
#pragma omp parallel
#pragma omp single
  {
#pragma omp task depend(out : x) /* @task */
    if (n > 0) x = fibonacci(6); /* @x-1 */
#pragma omp task depend(in : x)
    y = x; /* @x-read */
#pragma omp taskgroup
    {
#pragma omp taskloop grainsize(1)
      for (int i = 0; i < n; i++) cells[i] = i;
    }
  }
  return y + cells[n - 1];
}

static int nested(void) {
  int most = 0;
#pragma omp parallel reduction(max : most)
#pragma omp parallel reduction(max : most) /* @inner */
  most = omp_get_level();
#pragma omp simd reduction(+ : most)
  for (int i = 0; i < 4; i++) most += i;
  return most;
}

int main(int argc, char **argv) {
  int n = atoi(argv[argc - 1]);
  printf("%d %d %d %d %d\n", schedules(n), sharing(n), sections(), tasks(n), nested());
}
