// What the generated code of a driver calls. A driver runs the cases that vali's search tries, and reports what
// each one observes. Only vali's builds have this file; it is never delivered.
#ifndef VALI_DRIVER_HPP
#define VALI_DRIVER_HPP

#include "vali_parallel.hpp"
#include "vali_values.hpp"

namespace vali {

// For each input of the running plan, the position of the chosen candidate.
extern const int *choice;

// A global of this type registers the function that runs a plan.
struct Plan {
  Plan(int number, void (*body)());
};

// These two go around the call of the function under test.
void call_starts();
void call_ended();
// Whether to make an observation. It is announced first, so that a crash in it is not blamed on the call.
bool begin_observation(int observation);
void report_numbers(int observation, const Numbers &numbers);
void report_text(int observation, const std::string &text);

} // namespace vali

#endif
