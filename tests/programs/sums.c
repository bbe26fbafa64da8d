/* Sums whose bits depend on whether their loops are vectorised. It is valid C and C++. */
#include <math.h>
#include <stdio.h>

static double a[1000], b[1000], c[1000];
static float single[1000];

#pragma omp declare simd
static double product(double x, double y) { return x * y; }

static double straight(int n) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int i = 0; i < n; i++) {
    double term = a[i] * b[i]; /* @counted */
    sum += term;               /* @counted */
  }
  return sum;
}

static double empty(int n) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int i = 1000; i < n; i++)
    sum += a[i]; /* @never */
  return sum;
}

static double branching(int n) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int i = 0; i < n; i++) { /* @unmeasured */
    double term = a[i];
    if (term < 0) term = 0;
    sum += term;
  }
  return sum;
}

static double calling(int n) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int i = 0; i < n; i++) sum += product(a[i], b[i]); /* @counted */
  return sum;
}

static double combined(int n) {
  double sum = 0;
  int i;
#pragma omp parallel for simd reduction(+ : sum) num_threads(2)
  for (i = 0; i < n; i++) sum += a[i] * b[i]; /* @counted */
  return sum;
}

static double shared(int n) {
  double sum = 0, tasks = 0;
#pragma omp parallel num_threads(2)
  {
#pragma omp for simd reduction(+ : sum)
    for (int i = 0; i < n; i++) sum += a[i] * b[i]; /* @counted */
#pragma omp single
#pragma omp taskloop simd reduction(+ : tasks) num_tasks(1)
    for (int i = 0; i < n; i++) tasks += a[i] * b[i]; /* @counted */
  }
  return sum + tasks;
}

static float hinted(int n) {
  float sum = 0;
#ifdef __clang__
#pragma clang loop vectorize(enable)
#else
#pragma GCC ivdep
#endif
  for (int i = 0; i < n; i++) sum += single[i] * single[i]; /* @counted */
  return sum;
}

static double unmarked(int n) {
  double sum = 0;
  for (int i = 0; i < n; i++) sum += a[i] * b[i]; /* @counted */
  for (int i = 0; i < n; i++) c[i] = exp(a[i]);   /* @counted */
  for (int i = 0; i < n; i++) sum += c[i];        /* @counted */
  return sum;
}

int main(int argc, char **argv) {
  int n = 1000 - argc;
  for (int i = 0; i < 1000; i++) {
    a[i] = sin(i + argc);
    b[i] = 1.0 / (i + 3);
    single[i] = (float)a[i];
  }
  for (int round = 0; round < 3; round++)
    printf("%a %a %a %a %a %a %a %a\n", straight(n), empty(n), branching(n), calling(n), combined(n), shared(n),
           hinted(n), unmarked(n));
  return 0;
}
