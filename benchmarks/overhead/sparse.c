/* Conjugate gradients on a seven-point Laplacian in compressed rows. Each rank solves its own.
 * usage: sparse SIDE SOLVES */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

struct matrix {
  int rows, *starts, *columns;
  double *values;
};

static struct matrix laplacian(int side) {
  int rows = side * side * side, count = 0, strides[3] = {1, side, side * side};
  struct matrix a = {rows, malloc((rows + 1) * sizeof(int)), malloc(7 * rows * sizeof(int)),
                     malloc(7 * rows * sizeof(double))};
  for (int row = 0; row < rows; row++) {
    a.starts[row] = count;
    a.columns[count] = row;
    a.values[count++] = 6;
    for (int axis = 0; axis < 3; axis++)
      for (int way = -1; way <= 1; way += 2) {
        int place = row / strides[axis] % side + way;
        if (place < 0 || place >= side) continue;
        a.columns[count] = row + way * strides[axis];
        a.values[count++] = -1;
      }
  }
  a.starts[rows] = count;
  return a;
}

static void multiply(const struct matrix *a, const double *x, double *y) {
#pragma omp parallel for
  for (int row = 0; row < a->rows; row++) {
    double sum = 0;
    for (int at = a->starts[row]; at < a->starts[row + 1]; at++) sum += a->values[at] * x[a->columns[at]];
    y[row] = sum;
  }
}

static double dot(int count, const double *x, const double *y) {
  double sum = 0;
#pragma omp parallel for reduction(+ : sum)
  for (int at = 0; at < count; at++) sum += x[at] * y[at];
  return sum;
}

/* y = a x + b y */
static void combine(int count, double a, const double *x, double b, double *y) {
#pragma omp parallel for
  for (int at = 0; at < count; at++) y[at] = a * x[at] + b * y[at];
}

static void solve(const struct matrix *a, double *x, int iterations) {
  int count = a->rows;
  double *residual = malloc(3 * count * sizeof(double)), *way = residual + count, *product = way + count;
  for (int at = 0; at < count; at++) x[at] = 0, residual[at] = way[at] = 1;
  double norm = dot(count, residual, residual);
  for (int iteration = 0; iteration < iterations; iteration++) {
    multiply(a, way, product);
    double length = norm / dot(count, way, product), before = norm;
    combine(count, length, way, 1, x);
    combine(count, -length, product, 1, residual);
    norm = dot(count, residual, residual);
    combine(count, 1, residual, norm / before, way);
  }
  free(residual);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  if (argc != 3) MPI_Abort(MPI_COMM_WORLD, 2);
  struct matrix a = laplacian(atoi(argv[1]));
  double *x = malloc(a.rows * sizeof *x), sum = 0;
  for (int left = atoi(argv[2]); left > 0; left--) {
    solve(&a, x, 50);
    sum += x[a.rows / 2];
  }
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  printf("result %.6g\n", sum);
  return MPI_Finalize();
}
