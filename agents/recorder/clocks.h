/* Notes what captured calls read from `MPI_Wtime` and `omp_get_wtime`, so that a test can give them the same times. */

/* Readings are rounded down to whole ticks. A `double` holds those exactly, and a file of state holds them in few digits. */
#define TICKS_PER_SECOND 1048576.0

__attribute__((unused)) static double noted_reading(double seconds, Word services) {
  const int64_t ticks = (int64_t)(seconds * TICKS_PER_SECOND);
  int position;
  for (position = 0; position < call_count; position++) {
    Capture *capture = calls[position].capture;
    calls[position].services |= services;
    if (capture && capture->reading_count < MAX_READINGS) capture->readings[capture->reading_count++] = ticks;
    else calls[position].services |= A_CLOCK;
  }
  return (double)ticks / TICKS_PER_SECOND;
}

#define WRAP_REPLAYED_CLOCK(name, services)            \
  double real_##name(void) __asm__("__real_" #name); \
  DEFINE(double, __wrap_##name, (void)) { return noted_reading(real_##name(), services); }
