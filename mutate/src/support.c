/* Defines the names that mutants use. It is compiled as C or as C++, and is never delivered. */
#include <stdlib.h>

/* The number of the mutant that the program behaves as. 0 is the original. */
int vali_mutant = 0;

/* This runs before the program's own constructors, which may have mutants too. */
__attribute__((constructor(101))) static void vali_pick_mutant(void) {
  const char *number = getenv("VALI_MUTANT");
  if (number) vali_mutant = atoi(number);
}

#ifdef VALI_TEST_MPI
#include <mpi.h>

/* The operation that a mutant uses in place of `op`. It takes the same datatypes. */
#ifdef __cplusplus
extern "C"
#endif
MPI_Op vali_other_op(MPI_Op op) {
  const MPI_Op others[][2] = {{MPI_SUM, MPI_PROD}, {MPI_MAX, MPI_MIN},  {MPI_MAXLOC, MPI_MINLOC},
                              {MPI_LAND, MPI_LOR}, {MPI_BAND, MPI_BOR}, {MPI_LXOR, MPI_LOR},
                              {MPI_BXOR, MPI_BOR}};
  size_t pair;
  for (pair = 0; pair < sizeof others / sizeof *others; pair++)
    if (op == others[pair][0] || op == others[pair][1]) return others[pair][op == others[pair][0]];
  return op;
}
#endif
