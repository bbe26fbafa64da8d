// Makes `MPI_Wtime` and `omp_get_wtime` give a recorded call the times that it read in the real run. It is a part of
// vali_state.cpp, and only that file includes it.

namespace vali {
namespace state {
namespace {

class RecordedClock {
public:
  // The readings are in ticks of 2^-20 seconds. With none, the real clocks run.
  void replay(std::vector<long long> readings) {
    const std::lock_guard<std::mutex> lock(mutex_);
    readings_ = std::move(readings);
    next_ = 0;
  }

  // After the last recorded reading, time goes on from there at its real speed.
  double read(double real_seconds) {
    const std::lock_guard<std::mutex> lock(mutex_);
    if (readings_.empty()) return real_seconds;
    if (next_ == readings_.size()) return seconds(readings_.back()) + (steady_seconds() - last_replayed_at_);
    last_replayed_at_ = steady_seconds();
    return seconds(readings_[next_++]);
  }

  static double steady_seconds() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
  }

private:
  static double seconds(long long ticks) { return std::ldexp(static_cast<double>(ticks), -20); }

  std::mutex mutex_;
  std::vector<long long> readings_;
  std::size_t next_ = 0;
  double last_replayed_at_ = 0;
};

// It is made on first use and never destroyed, since the code under test may read a clock outside `main`.
RecordedClock &recorded_clock() {
  static RecordedClock *const clock = new RecordedClock;
  return *clock;
}

} // namespace
} // namespace state
} // namespace vali

// These are weak, so that a project may define the functions itself.
extern "C" __attribute__((weak)) double omp_get_wtime() {
  return vali::state::recorded_clock().read(vali::state::RecordedClock::steady_seconds());
}
#ifdef VALI_TEST_MPI
extern "C" __attribute__((weak)) double MPI_Wtime() { return vali::state::recorded_clock().read(PMPI_Wtime()); }
#endif
