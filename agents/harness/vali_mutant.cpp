// What the code of mutants refers to. Only vali's builds have this file; it is never delivered.
#include <cstdlib>

// The number of the mutant that the program behaves as. 0 is the original.
int vali_mutant = std::getenv("VALI_MUTANT") ? std::atoi(std::getenv("VALI_MUTANT")) : 0;

#ifdef VALI_TEST_MPI
#include <mpi.h>

// The operation that a mutant uses in place of `op`. It takes the same datatypes.
extern "C" MPI_Op vali_other_op(MPI_Op op) {
  const MPI_Op others[][2] = {{MPI_SUM, MPI_PROD}, {MPI_MAX, MPI_MIN},  {MPI_MAXLOC, MPI_MINLOC},
                              {MPI_LAND, MPI_LOR}, {MPI_BAND, MPI_BOR}, {MPI_LXOR, MPI_LOR},
                              {MPI_BXOR, MPI_BOR}};
  for (const auto &pair : others)
    if (op == pair[0] || op == pair[1]) return pair[op == pair[0]];
  return op;
}
#endif
