// Lets a test control its threads, MPI's buffering and the order in which messages arrive, and count what it sends.
// It needs no GoogleTest. The parts for MPI exist only where the build defines VALI_TEST_MPI.
#ifndef VALI_PARALLEL_HPP
#define VALI_PARALLEL_HPP

#ifdef VALI_TEST_MPI
#include <mpi.h>
#endif
#ifdef _OPENMP
#include <omp.h>
#endif

namespace vali {

// This process's rank in MPI_COMM_WORLD, and the number of ranks. Without MPI they are 0 and 1.
int rank();
int size();

#ifdef _OPENMP
// While it lives, parallel regions get this many threads.
class Threads {
public:
  explicit Threads(int count) : before_(omp_get_max_threads()) {
    omp_set_dynamic(0);
    omp_set_num_threads(count);
  }
  ~Threads() { omp_set_num_threads(before_); }

private:
  int before_;
};
#endif

#ifdef VALI_TEST_MPI
// While it lives, a send waits for its receive, and a collective for all its ranks, as MPI allows them to.
// Code that relies on buffering then hangs, however small its messages are.
struct Unbuffered {
  Unbuffered();
  ~Unbuffered();
};

// While it lives, wildcard receives and probes take their senders in this order.
// With "0: 2 1; 3: * 0", rank 0 takes rank 2 and then rank 1, and rank 3 any rank and then rank 0.
struct Arrivals {
  explicit Arrivals(const char *order);
  ~Arrivals();
};

// How many nonblocking operations this rank has started, and neither completed nor freed.
int open_requests();
// What this rank has sent with MPI_Send, MPI_Isend, MPI_Sendrecv and MPI_Sendrecv_replace.
long messages_sent();
long bytes_sent();
// The blocking MPI call that this rank is in, or null.
const char *current_call();
// Sets the three counts above to 0. That happens after every test.
void reset_counts();
#endif

} // namespace vali

#endif
