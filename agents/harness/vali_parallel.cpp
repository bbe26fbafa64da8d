// Implements vali_parallel.hpp with a small layer of wrappers around MPI's functions. Each wrapper passes its call
// on to the next definition of the same name, so a profiler, or vali's runtime, still gets it.
#include "vali_parallel.hpp"

#ifndef VALI_TEST_MPI

int vali::rank() { return 0; }
int vali::size() { return 1; }

#else

#include <dlfcn.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <vector>

namespace {

// Whether a vali::Unbuffered lives.
std::atomic<bool> is_unbuffered{false};
std::atomic<const char *> blocking_call{nullptr};
std::atomic<long> message_count{0}, byte_count{0};
// Guards the two lists below.
std::mutex lock;
// The requests that have been started, and neither completed nor freed.
std::vector<MPI_Request> pending;
// The senders that the coming wildcards must take, last first. A negative one is left to MPI.
std::vector<int> senders;

template <class Function> Function *next_definition(const char *name, Function *in_mpi) {
  void *found = dlsym(RTLD_NEXT, name);
  return found ? reinterpret_cast<Function *>(found) : in_mpi;
}
// The function that the wrapper of `name` must call. It is looked up once.
#define NEXT(name) [] { static const auto function = next_definition(#name, P##name); return function; }()

// While it lives, vali::current_call() gives `name`.
struct BlockingCall {
  explicit BlockingCall(const char *name) { blocking_call = name; }
  ~BlockingCall() { blocking_call = nullptr; }
};

// What `ask` says of MPI_COMM_WORLD, or `answer` if MPI has not been started.
int ask_world(int (*ask)(MPI_Comm, int *), int answer) {
  int is_started = 0;
  PMPI_Initialized(&is_started);
  if (is_started) ask(MPI_COMM_WORLD, &answer);
  return answer;
}

// What to pass to MPI for `source`. For a wildcard, that is the next sender of the order, as a rank of `comm`.
int forced_source(int source, MPI_Comm comm) {
  std::lock_guard<std::mutex> guard(lock);
  if (source != MPI_ANY_SOURCE || senders.empty() || senders.back() < 0) return source;
  int is_inter, sender;
  MPI_Group world, group;
  PMPI_Comm_test_inter(comm, &is_inter);
  PMPI_Comm_group(MPI_COMM_WORLD, &world);
  (is_inter ? PMPI_Comm_remote_group : PMPI_Comm_group)(comm, &group);
  PMPI_Group_translate_ranks(world, 1, &senders.back(), group, &sender);
  PMPI_Group_free(&world);
  PMPI_Group_free(&group);
  return sender == MPI_UNDEFINED ? source : sender;
}

// Moves on to the next sender of the order, if `source` is a wildcard.
void advance_order(int source) {
  std::lock_guard<std::mutex> guard(lock);
  if (source == MPI_ANY_SOURCE && !senders.empty()) senders.pop_back();
}

// Does both, for a call that is sure to match a message.
int take_source(int source, MPI_Comm comm) {
  const int chosen = forced_source(source, comm);
  advance_order(source);
  return chosen;
}

void count_message(int count, MPI_Datatype type, int destination) {
  if (destination == MPI_PROC_NULL) return;
  int type_size = 0;
  if (type != MPI_DATATYPE_NULL) PMPI_Type_size(type, &type_size);
  ++message_count;
  byte_count += static_cast<long>(count) * type_size;
}

// Notes the request that a call has started, and passes on the call's error code.
int track(int error, const MPI_Request *request) {
  std::lock_guard<std::mutex> guard(lock);
  if (error == MPI_SUCCESS && *request != MPI_REQUEST_NULL) pending.push_back(*request);
  return error;
}

// Lives around a call that may complete or free requests. Those that the call sets to null are no longer pending.
class Completion {
public:
  Completion(int count, const MPI_Request *requests)
      : requests_(requests), before_(requests, requests + std::max(count, 0)) {}
  ~Completion() {
    std::lock_guard<std::mutex> guard(lock);
    for (std::size_t i = 0; i < before_.size(); ++i) {
      const auto found = std::find(pending.begin(), pending.end(), before_[i]);
      if (requests_[i] == MPI_REQUEST_NULL && found != pending.end()) pending.erase(found);
    }
  }

private:
  const MPI_Request *requests_;
  std::vector<MPI_Request> before_;
};

} // namespace

namespace vali {

int rank() { return ask_world(PMPI_Comm_rank, 0); }
int size() { return ask_world(PMPI_Comm_size, 1); }

// Under vali, which finds reliance on buffering from the traces, sends stay as they are.
Unbuffered::Unbuffered() { is_unbuffered = !std::getenv("VALI_TEST_MEASURED"); }
Unbuffered::~Unbuffered() { is_unbuffered = false; }

Arrivals::Arrivals(const char *order) {
  std::lock_guard<std::mutex> guard(lock);
  // The order is made of words: "0:" starts the list of rank 0, and each number or "*" after it is a sender.
  long owner = -1;
  for (const char *at = order; *(at += std::strspn(at, " ;")); ++at) {
    char *end;
    const long number = std::strtol(at, &end, 10);
    if (*end == ':') owner = number;
    else if (owner == rank()) senders.insert(senders.begin(), end == at ? -1 : static_cast<int>(number));
    if (end != at) at = *end == ':' ? end : end - 1;
  }
}

Arrivals::~Arrivals() {
  std::lock_guard<std::mutex> guard(lock);
  senders.clear();
}

int open_requests() {
  std::lock_guard<std::mutex> guard(lock);
  return static_cast<int>(pending.size());
}

long messages_sent() { return message_count; }
long bytes_sent() { return byte_count; }

const char *current_call() { return blocking_call; }

void reset_counts() {
  std::lock_guard<std::mutex> guard(lock);
  pending.clear();
  message_count = byte_count = 0;
}

} // namespace vali

// Functions with the same parameters share a pair of macros: X_PARAMETERS declares them, and X_ARGUMENTS passes
// them on. A nonblocking function has those of its blocking form, and then a request.
#define SEND_PARAMETERS const void *data, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm
#define SEND_ARGUMENTS data, count, type, peer, tag, comm
#define RECV_PARAMETERS void *data, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm
#define RECV_ARGUMENTS data, count, type, take_source(peer, comm), tag, comm
#define MRECV_PARAMETERS void *data, int count, MPI_Datatype type, MPI_Message *message
#define MRECV_ARGUMENTS data, count, type, message
#define DUP_PARAMETERS MPI_Comm comm, MPI_Comm *copy
#define DUP_ARGUMENTS comm, copy
#define BARRIER_PARAMETERS MPI_Comm comm
#define BARRIER_ARGUMENTS comm
#define BCAST_PARAMETERS void *data, int count, MPI_Datatype type, int root, MPI_Comm comm
#define BCAST_ARGUMENTS data, count, type, root, comm
#define REDUCE_PARAMETERS const void *in, void *out, int count, MPI_Datatype type, MPI_Op op, int root, MPI_Comm comm
#define REDUCE_ARGUMENTS in, out, count, type, op, root, comm
#define ALLREDUCE_PARAMETERS const void *in, void *out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm
#define ALLREDUCE_ARGUMENTS in, out, count, type, op, comm
#define REDUCE_SCATTER_PARAMETERS const void *in, void *out, const int *counts, MPI_Datatype type, MPI_Op op, MPI_Comm comm
#define REDUCE_SCATTER_ARGUMENTS in, out, counts, type, op, comm

// The other collectives describe each of their two buffers by itself: with one count, with a count and an offset
// for each rank, or with a datatype for each rank too.
#define BLOCKS(buffer) void *buffer, int buffer##_count, MPI_Datatype buffer##_type
#define VECTOR(buffer) void *buffer, const int *buffer##_count, const int *buffer##_offset, MPI_Datatype buffer##_type
#define TYPED(buffer, Offset) \
  void *buffer, const int *buffer##_count, const Offset *buffer##_offset, const MPI_Datatype *buffer##_type
#define PASS_BLOCKS(buffer) buffer, buffer##_count, buffer##_type
#define PASS_VECTOR(buffer) buffer, buffer##_count, buffer##_offset, buffer##_type
#define GATHER_PARAMETERS const BLOCKS(in), BLOCKS(out), int root, MPI_Comm comm
#define GATHER_ARGUMENTS PASS_BLOCKS(in), PASS_BLOCKS(out), root, comm
#define GATHERV_PARAMETERS const BLOCKS(in), VECTOR(out), int root, MPI_Comm comm
#define GATHERV_ARGUMENTS PASS_BLOCKS(in), PASS_VECTOR(out), root, comm
#define SCATTERV_PARAMETERS const VECTOR(in), BLOCKS(out), int root, MPI_Comm comm
#define SCATTERV_ARGUMENTS PASS_VECTOR(in), PASS_BLOCKS(out), root, comm
#define ALLGATHER_PARAMETERS const BLOCKS(in), BLOCKS(out), MPI_Comm comm
#define ALLGATHER_ARGUMENTS PASS_BLOCKS(in), PASS_BLOCKS(out), comm
#define ALLGATHERV_PARAMETERS const BLOCKS(in), VECTOR(out), MPI_Comm comm
#define ALLGATHERV_ARGUMENTS PASS_BLOCKS(in), PASS_VECTOR(out), comm
#define ALLTOALLV_PARAMETERS const VECTOR(in), VECTOR(out), MPI_Comm comm
#define ALLTOALLV_ARGUMENTS PASS_VECTOR(in), PASS_VECTOR(out), comm
#define ALLTOALLW_PARAMETERS const TYPED(in, int), TYPED(out, int), MPI_Comm comm
#define ALLTOALLW_ARGUMENTS ALLTOALLV_ARGUMENTS
#define NEIGHBOR_ALLTOALLW_PARAMETERS const TYPED(in, MPI_Aint), TYPED(out, MPI_Aint), MPI_Comm comm
#define NEIGHBOR_ALLTOALLW_ARGUMENTS ALLTOALLV_ARGUMENTS

// Wraps a call that a rank may get stuck in.
#define BLOCKING(name, X)             \
  int name(X##_PARAMETERS) {          \
    BlockingCall call(#name);         \
    return NEXT(name)(X##_ARGUMENTS); \
  }
// Wraps a collective that may return before all ranks have entered it. Under vali::Unbuffered, it doesn't.
#define SYNCHRONIZING(name, X)             \
  int name(X##_PARAMETERS) {               \
    BlockingCall call(#name);              \
    if (is_unbuffered) PMPI_Barrier(comm); \
    return NEXT(name)(X##_ARGUMENTS);      \
  }
// Wraps a nonblocking call.
#define STARTING(name, X) \
  int name(X##_PARAMETERS, MPI_Request *request) { return track(NEXT(name)(X##_ARGUMENTS, request), request); }
// Wraps a call that may complete or free `count` of its parameter `requests`.
#define COMPLETING(name, count, parameters, arguments) \
  int name parameters {                                \
    BlockingCall call(#name);                          \
    Completion completion(count, requests);            \
    return NEXT(name) arguments;                       \
  }

extern "C" {

// Sends in standard mode are counted, and become synchronous under vali::Unbuffered.

int MPI_Send(SEND_PARAMETERS) {
  BlockingCall call("MPI_Send");
  count_message(count, type, peer);
  return (is_unbuffered ? NEXT(MPI_Ssend) : NEXT(MPI_Send))(SEND_ARGUMENTS);
}

int MPI_Isend(SEND_PARAMETERS, MPI_Request *request) {
  count_message(count, type, peer);
  return track((is_unbuffered ? NEXT(MPI_Issend) : NEXT(MPI_Isend))(SEND_ARGUMENTS, request), request);
}

BLOCKING(MPI_Ssend, SEND)
BLOCKING(MPI_Bsend, SEND)
BLOCKING(MPI_Rsend, SEND)
STARTING(MPI_Issend, SEND)
STARTING(MPI_Ibsend, SEND)
STARTING(MPI_Irsend, SEND)

// Receives and probes take their sender from vali::Arrivals.

int MPI_Recv(RECV_PARAMETERS, MPI_Status *status) {
  BlockingCall call("MPI_Recv");
  return NEXT(MPI_Recv)(RECV_ARGUMENTS, status);
}

int MPI_Sendrecv(const BLOCKS(sent), int destination, int send_tag, RECV_PARAMETERS, MPI_Status *status) {
  BlockingCall call("MPI_Sendrecv");
  count_message(sent_count, sent_type, destination);
  return NEXT(MPI_Sendrecv)(PASS_BLOCKS(sent), destination, send_tag, RECV_ARGUMENTS, status);
}

int MPI_Sendrecv_replace(BLOCKS(data), int destination, int send_tag, int peer, int tag, MPI_Comm comm,
                         MPI_Status *status) {
  BlockingCall call("MPI_Sendrecv_replace");
  count_message(data_count, data_type, destination);
  return NEXT(MPI_Sendrecv_replace)(PASS_BLOCKS(data), destination, send_tag, take_source(peer, comm), tag, comm, status);
}

int MPI_Probe(int peer, int tag, MPI_Comm comm, MPI_Status *status) {
  BlockingCall call("MPI_Probe");
  return NEXT(MPI_Probe)(take_source(peer, comm), tag, comm, status);
}

int MPI_Mprobe(int peer, int tag, MPI_Comm comm, MPI_Message *message, MPI_Status *status) {
  BlockingCall call("MPI_Mprobe");
  return NEXT(MPI_Mprobe)(take_source(peer, comm), tag, comm, message, status);
}

int MPI_Iprobe(int peer, int tag, MPI_Comm comm, int *found, MPI_Status *status) {
  const int error = NEXT(MPI_Iprobe)(forced_source(peer, comm), tag, comm, found, status);
  if (*found) advance_order(peer);
  return error;
}

int MPI_Improbe(int peer, int tag, MPI_Comm comm, int *found, MPI_Message *message, MPI_Status *status) {
  const int error = NEXT(MPI_Improbe)(forced_source(peer, comm), tag, comm, found, message, status);
  if (*found) advance_order(peer);
  return error;
}

int MPI_Mrecv(MRECV_PARAMETERS, MPI_Status *status) {
  BlockingCall call("MPI_Mrecv");
  return NEXT(MPI_Mrecv)(MRECV_ARGUMENTS, status);
}

STARTING(MPI_Irecv, RECV)
STARTING(MPI_Imrecv, MRECV)

COMPLETING(MPI_Wait, 1, (MPI_Request *requests, MPI_Status *status), (requests, status))
COMPLETING(MPI_Waitall, n, (int n, MPI_Request *requests, MPI_Status *status), (n, requests, status))
COMPLETING(MPI_Waitany, n, (int n, MPI_Request *requests, int *which, MPI_Status *status), (n, requests, which, status))
COMPLETING(MPI_Waitsome, n, (int n, MPI_Request *requests, int *done, int *which, MPI_Status *status),
           (n, requests, done, which, status))
COMPLETING(MPI_Test, 1, (MPI_Request *requests, int *done, MPI_Status *status), (requests, done, status))
COMPLETING(MPI_Testall, n, (int n, MPI_Request *requests, int *done, MPI_Status *status), (n, requests, done, status))
COMPLETING(MPI_Testany, n, (int n, MPI_Request *requests, int *which, int *done, MPI_Status *status),
           (n, requests, which, done, status))
COMPLETING(MPI_Testsome, n, (int n, MPI_Request *requests, int *done, int *which, MPI_Status *status),
           (n, requests, done, which, status))
COMPLETING(MPI_Request_free, 1, (MPI_Request *requests), (requests))

// Every rank's result depends on every other's data, so these wait for all ranks by themselves.
BLOCKING(MPI_Barrier, BARRIER)
BLOCKING(MPI_Allreduce, ALLREDUCE)
BLOCKING(MPI_Reduce_scatter_block, ALLREDUCE)
BLOCKING(MPI_Allgather, ALLGATHER)
BLOCKING(MPI_Alltoall, ALLGATHER)

SYNCHRONIZING(MPI_Bcast, BCAST)
SYNCHRONIZING(MPI_Reduce, REDUCE)
SYNCHRONIZING(MPI_Scan, ALLREDUCE)
SYNCHRONIZING(MPI_Exscan, ALLREDUCE)
SYNCHRONIZING(MPI_Reduce_scatter, REDUCE_SCATTER)
SYNCHRONIZING(MPI_Gather, GATHER)
SYNCHRONIZING(MPI_Gatherv, GATHERV)
SYNCHRONIZING(MPI_Scatter, GATHER)
SYNCHRONIZING(MPI_Scatterv, SCATTERV)
SYNCHRONIZING(MPI_Allgatherv, ALLGATHERV)
SYNCHRONIZING(MPI_Alltoallv, ALLTOALLV)
SYNCHRONIZING(MPI_Alltoallw, ALLTOALLW)
SYNCHRONIZING(MPI_Neighbor_allgather, ALLGATHER)
SYNCHRONIZING(MPI_Neighbor_allgatherv, ALLGATHERV)
SYNCHRONIZING(MPI_Neighbor_alltoall, ALLGATHER)
SYNCHRONIZING(MPI_Neighbor_alltoallv, ALLTOALLV)
SYNCHRONIZING(MPI_Neighbor_alltoallw, NEIGHBOR_ALLTOALLW)

STARTING(MPI_Ibarrier, BARRIER)
STARTING(MPI_Ibcast, BCAST)
STARTING(MPI_Ireduce, REDUCE)
STARTING(MPI_Iallreduce, ALLREDUCE)
STARTING(MPI_Iscan, ALLREDUCE)
STARTING(MPI_Iexscan, ALLREDUCE)
STARTING(MPI_Ireduce_scatter, REDUCE_SCATTER)
STARTING(MPI_Ireduce_scatter_block, ALLREDUCE)
STARTING(MPI_Igather, GATHER)
STARTING(MPI_Igatherv, GATHERV)
STARTING(MPI_Iscatter, GATHER)
STARTING(MPI_Iscatterv, SCATTERV)
STARTING(MPI_Iallgather, ALLGATHER)
STARTING(MPI_Iallgatherv, ALLGATHERV)
STARTING(MPI_Ialltoall, ALLGATHER)
STARTING(MPI_Ialltoallv, ALLTOALLV)
STARTING(MPI_Ialltoallw, ALLTOALLW)
STARTING(MPI_Ineighbor_allgather, ALLGATHER)
STARTING(MPI_Ineighbor_allgatherv, ALLGATHERV)
STARTING(MPI_Ineighbor_alltoall, ALLGATHER)
STARTING(MPI_Ineighbor_alltoallv, ALLTOALLV)
STARTING(MPI_Ineighbor_alltoallw, NEIGHBOR_ALLTOALLW)
STARTING(MPI_Comm_idup, DUP)

#ifndef OPEN_MPI
// MPICH over UCX calls this in a tight loop while it waits. Where ranks share a core, that starves the rank that it
// waits for, so an idle call gives up the processor.
unsigned ucp_worker_progress(void *worker) {
  using Progress = unsigned(void *);
  static Progress *const real = [] {
    void *found = dlsym(RTLD_NEXT, "ucp_worker_progress");
    return reinterpret_cast<Progress *>(found ? found : dlsym(dlopen("libucp.so.0", RTLD_LAZY), "ucp_worker_progress"));
  }();
  const unsigned events = real(worker);
  if (!events) sched_yield();
  return events;
}
#endif

} // extern "C"

#endif
