/* Functions that use datatypes which were made earlier, that work on nothing but ones or on many values, and that misuse a buffer. */
#include <mpi.h>
#include <stddef.h>
#include <stdio.h>

typedef struct {
  int id;
  double mass;
} Particle;

typedef struct {
  double cells[3][4];
  Particle leaving[2], arriving[2];
  int partner, rounds;
  MPI_Datatype column, block, particle;
} Field;

void exchange(Field *field) {
  MPI_Sendrecv(&field->cells[0][3], 1, field->column, field->partner, 1, field->cells, 1, field->block, field->partner, 1,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Sendrecv(field->leaving, 2, field->particle, field->partner, 2, field->arriving, 2, field->particle, field->partner, 2,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

double weights[4] = {1, 1, 1, 1}, values[4] = {1, 1, 1, 1};

double weighted_sum(void) {
  double sum = 0;
  for (int i = 0; i < 3; i++) sum += weights[i] * values[i] * weights[i + 1];
  return sum;
}

/* Its real state would take 700 KB. */
double samples[40000], sample_total;

void add_samples(void) {
  for (int i = 0; i < 40000; i++) sample_total += samples[i] * samples[i];
}

int counts[2];

void count_partner(Field *field) {
  MPI_Request request;
  MPI_Isend(field->leaving, 1, MPI_INT, field->partner, 3, MPI_COMM_WORLD, &request);
  MPI_Recv(field->leaving, 1, MPI_INT, field->partner, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  counts[field->partner] = field->rounds * 3 + field->arriving[1].id + (int)(field->arriving[0].mass * field->cells[1][3]);
}

static void make_datatypes(Field *field) {
  const int lengths[] = {1, 1}, sizes[] = {3, 4}, part[] = {3, 1}, corner[] = {0, 1};
  const MPI_Aint offsets[] = {offsetof(Particle, id), offsetof(Particle, mass)};
  const MPI_Datatype types[] = {MPI_INT, MPI_DOUBLE};
  MPI_Datatype fields;
  MPI_Type_vector(3, 1, 4, MPI_DOUBLE, &field->column);
  MPI_Type_create_subarray(2, sizes, part, corner, MPI_ORDER_C, MPI_DOUBLE, &field->block);
  MPI_Type_create_struct(2, lengths, offsets, types, &fields);
  MPI_Type_create_resized(fields, 0, sizeof(Particle), &field->particle);
  MPI_Type_free(&fields);
  MPI_Type_commit(&field->column), MPI_Type_commit(&field->block), MPI_Type_commit(&field->particle);
}

static int run(int argc, char **argv) {
  static Field local;
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  local.partner = 1 - rank, local.rounds = 4;
  for (int row = 0; row < 3; row++) local.cells[row][3] = 10 * rank + row + 0.5;
  for (int i = 0; i < 2; i++) local.leaving[i] = (Particle){7 + i + 2 * rank, 2.5};
  make_datatypes(&local);
  exchange(&local);
  count_partner(&local);
  for (int i = 0; i < 40000; i++) samples[i] = 1 / (i + 3.0);
  add_samples();
  printf("%g\n", weighted_sum());
  MPI_Type_free(&local.column), MPI_Type_free(&local.block), MPI_Type_free(&local.particle);
  return MPI_Finalize();
}

/* No set-up is mined through a pointer, so the tests of this program load their state. */
int main(int argc, char **argv) {
  int (*const start)(int, char **) = run;
  return start(argc, argv);
}
