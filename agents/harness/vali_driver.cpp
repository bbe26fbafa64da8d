// The main of a driver. Each argument is one case: "PLAN THREADS SKIPPED CHOICE...|ARRIVAL ORDER".
// For each case, every rank prints these lines, which agents/src/unit/run/driver_output.rs reads:
//
//   case
//   calling                      the arguments have been made
//   called MICROSECONDS          the call has returned
//   looking N                    observation N begins; one of the next two lines follows
//   numbers N TOLERANCE COUNT CHECKSUM MAGNITUDE VALUE...
//   text N BYTE...
//   threw TYPE                   if an exception has ended the case
//   mpi OPEN_REQUESTS MESSAGES BYTES
//   end MICROSECONDS
//
// At any point, "stuck" says that the time is up, and "exit" that the process ends. "alone" says that the job
// doesn't have the ranks that were asked for.
#include "vali_driver.hpp"

#include <cxxabi.h>
#include <fcntl.h>
#include <sys/time.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <ctime>
#include <map>
#include <typeinfo>

namespace {

// More numbers than these stand in a test as their checksum.
const std::size_t most_listed = 24;
// The original standard output. What the function under test prints goes to /dev/null, unless a plan captures it.
int report = -1;
std::clock_t call_start;
// A bit for each observation that is not to be made, because it has crashed before.
unsigned long long skipped;

long microseconds_since(std::clock_t start) { return static_cast<long>((std::clock() - start) * (1e6 / CLOCKS_PER_SEC)); }

std::map<int, void (*)()> &plans() {
  static std::map<int, void (*)()> all;
  return all;
}

long number_from_environment(const char *name) {
  const char *text = std::getenv(name);
  return text ? std::atol(text) : 0;
}

// Has SIGALRM end the process after this time.
void set_deadline(long milliseconds) {
  const itimerval timer = {{0, 0}, {milliseconds / 1000, milliseconds % 1000 * 1000}};
  setitimer(ITIMER_REAL, &timer, nullptr);
}

void run_case(char *at) {
  const long plan = std::strtol(at, &at, 10), threads = std::strtol(at, &at, 10);
  skipped = std::strtoull(at, &at, 10);
  std::vector<int> choices;
  while (*at == ' ') choices.push_back(static_cast<int>(std::strtol(at, &at, 10)));
  vali::choice = choices.data();
#ifdef _OPENMP
  vali::Threads team(threads > 0 ? static_cast<int>(threads) : 1);
#else
  (void)threads;
#endif
#ifdef VALI_TEST_MPI
  vali::Unbuffered unbuffered;
  vali::Arrivals arrivals(at + 1);
  vali::reset_counts();
#endif
  dprintf(report, "case\n");
  const std::clock_t start = std::clock();
  try {
    plans().at(static_cast<int>(plan))();
  } catch (...) {
    const char *name = abi::__cxa_demangle(abi::__cxa_current_exception_type()->name(), nullptr, nullptr, nullptr);
    dprintf(report, "threw %s\n", name ? name : "");
  }
#ifdef VALI_TEST_MPI
  dprintf(report, "mpi %d %ld %ld\n", vali::open_requests(), vali::messages_sent(), vali::bytes_sent());
#endif
  dprintf(report, "end %ld\n", microseconds_since(start));
}

} // namespace

namespace vali {

const int *choice;

Plan::Plan(int number, void (*body)()) { plans()[number] = body; }

void call_starts() {
  dprintf(report, "calling\n");
  call_start = std::clock();
}

void call_ended() { dprintf(report, "called %ld\n", microseconds_since(call_start)); }

bool begin_observation(int observation) {
  return !(skipped >> observation & 1) && dprintf(report, "looking %d\n", observation) > 0;
}

void report_numbers(int observation, const Numbers &numbers) {
  std::string listed;
  // Integers are printed exactly. Floats and doubles get a few more digits than their tolerance needs.
  const int digits = numbers.tolerance == 0 ? 21 : numbers.tolerance > 1e-6 ? 7 : 12;
  for (std::size_t i = 0; i < numbers.all.size() && numbers.all.size() <= most_listed; ++i) {
    char text[48];
    std::snprintf(text, sizeof text, " %.*Lg", digits, numbers.all[i] + 0.0L);
    listed += text;
  }
  dprintf(report, "numbers %d %g %zu %.17g %.3g%s\n", observation, numbers.tolerance, numbers.all.size(),
          numbers.checksum(), numbers.magnitude(), listed.c_str());
}

void report_text(int observation, const std::string &text) {
  std::string codes;
  for (unsigned char code : text.substr(0, 4096)) codes += " " + std::to_string(code);
  dprintf(report, "text %d%s\n", observation, codes.c_str());
}

} // namespace vali

int main(int argc, char **argv) {
  report = dup(STDOUT_FILENO);
  dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
  const long timeout = number_from_environment("VALI_CASE_MILLISECONDS");
#ifdef VALI_TEST_MPI
  const bool has_mpi = number_from_environment("VALI_TEST_RANKS") > 0;
  // For the barrier between cases, which keeps the messages of one from reaching the next.
  MPI_Comm harness_comm = MPI_COMM_NULL;
  int provided;
  if (has_mpi) MPI_Init_thread(nullptr, nullptr, VALI_TEST_MPI, &provided);
  if (has_mpi && vali::size() != number_from_environment("VALI_TEST_RANKS")) return dprintf(report, "alone\n") < 0 ? 2 : 1;
  if (has_mpi && argc > 2) PMPI_Comm_dup(MPI_COMM_WORLD, &harness_comm);
#endif
  std::signal(SIGALRM, [](int) { _exit(write(report, "stuck\n", 6) < 0 ? 2 : 1); });
  std::atexit([] { dprintf(report, "exit\n"); });
  for (int i = 1; i < argc; ++i) {
    set_deadline(timeout);
    run_case(argv[i]);
#ifdef VALI_TEST_MPI
    if (harness_comm != MPI_COMM_NULL) PMPI_Barrier(harness_comm);
#endif
  }
  set_deadline(4 * timeout);
#ifdef VALI_TEST_MPI
  if (harness_comm != MPI_COMM_NULL) PMPI_Comm_free(&harness_comm);
  if (has_mpi) MPI_Finalize();
#endif
  return 0;
}
