// A class whose requests are in a container. Its debug information has the type behind `MPI_Request` there.
#include <mpi.h>

#include <vector>

struct Ring {
  std::vector<MPI_Request> requests;
  std::vector<MPI_Datatype> types;
  int partner, sent, received;
  void pass();
};

void Ring::pass() {
  requests.resize(2);
  MPI_Irecv(&received, 1, types[0], partner, 0, MPI_COMM_WORLD, &requests[0]);
  MPI_Isend(&sent, 1, types[0], partner, 0, MPI_COMM_WORLD, &requests[1]);
  MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
  received += 2 * sent;
}

int main(int argc, char **argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  Ring ring{{}, {MPI_INT}, 1 - rank, 5 + rank, 0};
  ring.pass();
  return MPI_Finalize();
}
