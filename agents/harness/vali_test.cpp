// The tests' main: it starts MPI, watches for hangs, and makes the ranks agree on each result.
#include "vali_test.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>

namespace {

using Clock = std::chrono::steady_clock;

double number_from_environment(const char *name, double otherwise) {
  const char *text = std::getenv(name);
  return text && *text ? std::atof(text) : otherwise;
}

// The seconds that one test may take. 0 waits for ever, as in a debugger.
const double timeout = number_from_environment("VALI_TEST_TIMEOUT", 10);
// The seconds that the other ranks get to end a test that has failed on this one.
const double grace = 2;
// The rank count that the launcher was asked for. It is 0 for a test without MPI, and -1 if it is not known.
const int expected_ranks = static_cast<int>(number_from_environment("VALI_TEST_RANKS", -1));

int world_rank = 0;
// The name of the running test, for the watchdog's message.
std::atomic<const char *> running{nullptr};
// When the watchdog ends the process; 0 for never.
std::atomic<Clock::rep> deadline{0};

void set_deadline(double seconds) {
  const auto span = std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
  deadline = timeout > 0 ? (Clock::now() + span).time_since_epoch().count() : 0;
}

// Runs in a thread of its own, since a rank that hangs in MPI can't report that itself.
void watchdog() {
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(50))) {
    const Clock::rep due = deadline;
    if (due == 0 || Clock::now().time_since_epoch().count() < due) continue;
    const char *call = nullptr;
#ifdef VALI_TEST_MPI
    call = vali::current_call();
#endif
    dprintf(STDERR_FILENO, "[  FAILED  ] %s did not end: rank %d is stuck%s%s\n", running.load(), world_rank,
            call ? " in " : "", call ? call : "");
    // The launcher ends the other ranks as soon as this one exits, so they get a moment to report where they are.
    std::this_thread::sleep_for(std::chrono::milliseconds(150));
    _exit(1);
  }
}

#ifdef VALI_TEST_MPI
// A copy of MPI_COMM_WORLD, so that the harness's messages can't match those of a test.
MPI_Comm harness_comm = MPI_COMM_NULL;
#endif

// The highest rank on which the test has failed, or -1. All ranks must call it.
int failed_rank(bool has_failed) {
  int local = has_failed ? world_rank : -1, highest = local;
#ifdef VALI_TEST_MPI
  if (harness_comm != MPI_COMM_NULL) PMPI_Allreduce(&local, &highest, 1, MPI_INT, MPI_MAX, harness_comm);
  vali::reset_counts();
#endif
  return highest;
}

class Listener : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo &test) override {
    running = test.name();
    set_deadline(timeout);
  }

  // Only rank 0 has GoogleTest's printer, so the other ranks print their failures themselves.
  void OnTestPartResult(const testing::TestPartResult &part) override {
    if (part.failed() && world_rank > 0)
      dprintf(STDERR_FILENO, "%s:%d: Failure on rank %d\n%s\n", part.file_name() ? part.file_name() : "",
              part.line_number(), world_rank, part.message());
  }

  void OnTestEnd(const testing::TestInfo &test) override {
    const bool has_failed = test.result()->Failed();
    if (has_failed) set_deadline(grace);
    const int rank = failed_rank(has_failed);
    if (rank >= 0 && !has_failed) ADD_FAILURE() << "It failed on rank " << rank;
    deadline = 0;
  }
};

} // namespace

namespace vali {

bool runs_on(std::initializer_list<int> counts) { return std::find(counts.begin(), counts.end(), size()) != counts.end(); }

testing::AssertionResult matches(const Numbers &actual, const std::vector<long double> &expected) {
  const std::string how = difference(actual, expected);
  return how.empty() ? testing::AssertionSuccess() : testing::AssertionFailure() << how;
}

testing::AssertionResult Agreement::check(const char *name, const Numbers &actual) {
  const std::string how = difference(actual, first_.emplace(name, actual.all).first->second);
  return how.empty() ? testing::AssertionSuccess() : testing::AssertionFailure() << name << " has changed: " << how;
}

} // namespace vali

int main(int argc, char **argv) {
#ifdef VALI_TEST_MPI
  if (expected_ranks != 0) {
    int provided;
    MPI_Init_thread(&argc, &argv, VALI_TEST_MPI, &provided);
    PMPI_Comm_dup(MPI_COMM_WORLD, &harness_comm);
    world_rank = vali::rank();
  }
#endif
  if (expected_ranks > 0 && expected_ranks != vali::size()) {
    dprintf(STDERR_FILENO, "%d ranks were asked for, but the job has %d. Is the launcher another MPI's?\n", expected_ranks,
            vali::size());
    return 1;
  }
  testing::InitGoogleTest(&argc, argv);
  testing::TestEventListeners &listeners = testing::UnitTest::GetInstance()->listeners();
  if (world_rank > 0) {
    delete listeners.Release(listeners.default_result_printer());
    delete listeners.Release(listeners.default_xml_generator());
  }
  listeners.Append(new Listener);
  std::thread(watchdog).detach();
  const int status = RUN_ALL_TESTS();
#ifdef VALI_TEST_MPI
  if (harness_comm != MPI_COMM_NULL) {
    running = "MPI_Finalize";
    set_deadline(timeout);
    PMPI_Comm_free(&harness_comm);
    MPI_Finalize();
  }
#endif
  return status;
}
