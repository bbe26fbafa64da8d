// A small profiling layer. Each wrapper passes its call on by name, so other layers still get it.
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

std::atomic<bool> unbuffered{false};
std::atomic<const char *> inside{nullptr};
std::atomic<long> sent{0}, messages{0};
std::mutex lock;
std::vector<MPI_Request> requests;
// The senders still to come, last first. A negative one is left to MPI.
std::vector<int> senders;

template <class Function> Function *next(const char *name, Function *direct) {
  void *found = dlsym(RTLD_NEXT, name);
  return found ? reinterpret_cast<Function *>(found) : direct;
}
#define NEXT(name) [] { static const auto own = next(#name, P##name); return own; }()

struct Inside {
  explicit Inside(const char *call) { inside = call; }
  ~Inside() { inside = nullptr; }
};

int world(int (*ask)(MPI_Comm, int *), int otherwise) {
  int started = 0;
  PMPI_Initialized(&started);
  if (started) ask(MPI_COMM_WORLD, &otherwise);
  return otherwise;
}

// The sender that the next wildcard must take, as a rank of `comm`.
int forced(int source, MPI_Comm comm) {
  std::lock_guard<std::mutex> guard(lock);
  if (source != MPI_ANY_SOURCE || senders.empty() || senders.back() < 0) return source;
  int is_inter, own;
  MPI_Group all, group;
  PMPI_Comm_test_inter(comm, &is_inter);
  PMPI_Comm_group(MPI_COMM_WORLD, &all);
  (is_inter ? PMPI_Comm_remote_group : PMPI_Comm_group)(comm, &group);
  PMPI_Group_translate_ranks(all, 1, &senders.back(), group, &own);
  PMPI_Group_free(&all);
  PMPI_Group_free(&group);
  return own == MPI_UNDEFINED ? source : own;
}

void advance(int source) {
  std::lock_guard<std::mutex> guard(lock);
  if (source == MPI_ANY_SOURCE && !senders.empty()) senders.pop_back();
}

int take(int source, MPI_Comm comm) {
  const int chosen = forced(source, comm);
  advance(source);
  return chosen;
}

void count_bytes(int count, MPI_Datatype type, int peer) {
  int each = 0;
  if (peer != MPI_PROC_NULL && type != MPI_DATATYPE_NULL) PMPI_Type_size(type, &each);
  messages += peer != MPI_PROC_NULL;
  sent += static_cast<long>(count) * each;
}

int opened(int error, const MPI_Request *request) {
  std::lock_guard<std::mutex> guard(lock);
  if (error == MPI_SUCCESS && *request != MPI_REQUEST_NULL) requests.push_back(*request);
  return error;
}

// Forgets the requests that a call completes or frees.
class Closing {
public:
  Closing(int count, const MPI_Request *given) : given_(given), before_(given, given + std::max(count, 0)) {}
  ~Closing() {
    std::lock_guard<std::mutex> guard(lock);
    for (std::size_t i = 0; i < before_.size(); ++i) {
      const auto found = std::find(requests.begin(), requests.end(), before_[i]);
      if (given_[i] == MPI_REQUEST_NULL && found != requests.end()) requests.erase(found);
    }
  }

private:
  const MPI_Request *given_;
  std::vector<MPI_Request> before_;
};

} // namespace

namespace vali {

int rank() { return world(PMPI_Comm_rank, 0); }
int size() { return world(PMPI_Comm_size, 1); }

// Under vali, which finds reliance on buffering from the traces, sends stay as they are.
Unbuffered::Unbuffered() { unbuffered = !std::getenv("VALI_TEST_MEASURED"); }
Unbuffered::~Unbuffered() { unbuffered = false; }

Arrivals::Arrivals(const char *order) {
  std::lock_guard<std::mutex> guard(lock);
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
  return static_cast<int>(requests.size());
}

long messages_sent() { return messages; }
long bytes_sent() { return sent; }

const char *current_call() { return inside; }

void reset_counts() {
  std::lock_guard<std::mutex> guard(lock);
  requests.clear();
  sent = messages = 0;
}

} // namespace vali

#define SEND const void *data, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm
#define RECEIVE void *data, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm
#define COMPLETION(name, count, parameters, arguments) \
  int name parameters {                                \
    Inside call(#name);                                \
    Closing closing(count, all);                       \
    return NEXT(name) arguments;                       \
  }
#define COLLECTIVE(name, parameters, arguments) \
  int name parameters {                         \
    Inside call(#name);                         \
    if (unbuffered) PMPI_Barrier(comm);         \
    return NEXT(name) arguments;                \
  }
#define STARTING(name, parameters, arguments) \
  int name parameters { return opened(NEXT(name) arguments, request); }

extern "C" {

int MPI_Send(SEND) {
  Inside call("MPI_Send");
  count_bytes(count, type, peer);
  return (unbuffered ? NEXT(MPI_Ssend) : NEXT(MPI_Send))(data, count, type, peer, tag, comm);
}

int MPI_Isend(SEND, MPI_Request *request) {
  count_bytes(count, type, peer);
  return opened((unbuffered ? NEXT(MPI_Issend) : NEXT(MPI_Isend))(data, count, type, peer, tag, comm, request), request);
}

int MPI_Recv(RECEIVE, MPI_Status *status) {
  Inside call("MPI_Recv");
  return NEXT(MPI_Recv)(data, count, type, take(peer, comm), tag, comm, status);
}

int MPI_Sendrecv(const void *out, int many, MPI_Datatype kind, int to, int label, RECEIVE, MPI_Status *status) {
  Inside call("MPI_Sendrecv");
  count_bytes(many, kind, to);
  return NEXT(MPI_Sendrecv)(out, many, kind, to, label, data, count, type, take(peer, comm), tag, comm, status);
}

int MPI_Sendrecv_replace(void *data, int count, MPI_Datatype type, int to, int label, int peer, int tag, MPI_Comm comm,
                         MPI_Status *status) {
  Inside call("MPI_Sendrecv_replace");
  count_bytes(count, type, to);
  return NEXT(MPI_Sendrecv_replace)(data, count, type, to, label, take(peer, comm), tag, comm, status);
}

int MPI_Probe(int peer, int tag, MPI_Comm comm, MPI_Status *status) {
  Inside call("MPI_Probe");
  return NEXT(MPI_Probe)(take(peer, comm), tag, comm, status);
}

int MPI_Mprobe(int peer, int tag, MPI_Comm comm, MPI_Message *message, MPI_Status *status) {
  Inside call("MPI_Mprobe");
  return NEXT(MPI_Mprobe)(take(peer, comm), tag, comm, message, status);
}

int MPI_Iprobe(int peer, int tag, MPI_Comm comm, int *found, MPI_Status *status) {
  const int error = NEXT(MPI_Iprobe)(forced(peer, comm), tag, comm, found, status);
  if (*found) advance(peer);
  return error;
}

int MPI_Improbe(int peer, int tag, MPI_Comm comm, int *found, MPI_Message *message, MPI_Status *status) {
  const int error = NEXT(MPI_Improbe)(forced(peer, comm), tag, comm, found, message, status);
  if (*found) advance(peer);
  return error;
}

STARTING(MPI_Issend, (SEND, MPI_Request *request), (data, count, type, peer, tag, comm, request))
STARTING(MPI_Irecv, (RECEIVE, MPI_Request *request), (data, count, type, take(peer, comm), tag, comm, request))
STARTING(MPI_Ibarrier, (MPI_Comm comm, MPI_Request *request), (comm, request))
STARTING(MPI_Ibcast, (void *data, int count, MPI_Datatype type, int root, MPI_Comm comm, MPI_Request *request),
         (data, count, type, root, comm, request))
STARTING(MPI_Iallreduce,
         (const void *in, void *out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm, MPI_Request *request),
         (in, out, count, type, op, comm, request))

COMPLETION(MPI_Wait, 1, (MPI_Request *all, MPI_Status *status), (all, status))
COMPLETION(MPI_Waitall, n, (int n, MPI_Request *all, MPI_Status *status), (n, all, status))
COMPLETION(MPI_Waitany, n, (int n, MPI_Request *all, int *which, MPI_Status *status), (n, all, which, status))
COMPLETION(MPI_Waitsome, n, (int n, MPI_Request *all, int *done, int *which, MPI_Status *status),
           (n, all, done, which, status))
COMPLETION(MPI_Test, 1, (MPI_Request *all, int *done, MPI_Status *status), (all, done, status))
COMPLETION(MPI_Testall, n, (int n, MPI_Request *all, int *done, MPI_Status *status), (n, all, done, status))
COMPLETION(MPI_Testany, n, (int n, MPI_Request *all, int *which, int *done, MPI_Status *status),
           (n, all, which, done, status))
COMPLETION(MPI_Testsome, n, (int n, MPI_Request *all, int *done, int *which, MPI_Status *status),
           (n, all, done, which, status))
COMPLETION(MPI_Request_free, 1, (MPI_Request *all), (all))

int MPI_Barrier(MPI_Comm comm) {
  Inside call("MPI_Barrier");
  return NEXT(MPI_Barrier)(comm);
}

int MPI_Allreduce(const void *in, void *out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  Inside call("MPI_Allreduce");
  return NEXT(MPI_Allreduce)(in, out, count, type, op, comm);
}

COLLECTIVE(MPI_Bcast, (void *data, int count, MPI_Datatype type, int root, MPI_Comm comm), (data, count, type, root, comm))
COLLECTIVE(MPI_Reduce, (const void *in, void *out, int count, MPI_Datatype type, MPI_Op op, int root, MPI_Comm comm),
           (in, out, count, type, op, root, comm))
COLLECTIVE(MPI_Scan, (const void *in, void *out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm),
           (in, out, count, type, op, comm))
COLLECTIVE(MPI_Exscan, (const void *in, void *out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm),
           (in, out, count, type, op, comm))
COLLECTIVE(MPI_Gather,
           (const void *in, int n, MPI_Datatype kind, void *out, int m, MPI_Datatype type, int root, MPI_Comm comm),
           (in, n, kind, out, m, type, root, comm))
COLLECTIVE(MPI_Scatter,
           (const void *in, int n, MPI_Datatype kind, void *out, int m, MPI_Datatype type, int root, MPI_Comm comm),
           (in, n, kind, out, m, type, root, comm))
COLLECTIVE(MPI_Gatherv,
           (const void *in, int n, MPI_Datatype kind, void *out, const int *counts, const int *at, MPI_Datatype type,
            int root, MPI_Comm comm),
           (in, n, kind, out, counts, at, type, root, comm))
COLLECTIVE(MPI_Scatterv,
           (const void *in, const int *counts, const int *at, MPI_Datatype kind, void *out, int m, MPI_Datatype type,
            int root, MPI_Comm comm),
           (in, counts, at, kind, out, m, type, root, comm))

#ifndef OPEN_MPI
// MPICH over UCX spins on this while it waits, which crawls where ranks share a core.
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
