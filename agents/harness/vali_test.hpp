// GoogleTest for parallel code. A failure on any rank fails the test, and a hang fails it too.
#ifndef VALI_TEST_HPP
#define VALI_TEST_HPP

#include <gtest/gtest.h>

#include <initializer_list>
#include <map>

#include "vali_parallel.hpp"
#include "vali_values.hpp"

// The first line of a test that uses MPI. CTest runs it once on each of these rank counts.
#define ON_RANKS(...) \
  if (!vali::runs_on({__VA_ARGS__})) GTEST_SKIP() << "it runs on " #__VA_ARGS__ " ranks"

// A number or a container equals these values. Floating-point ones may differ by rounding.
#define EXPECT_VALUES(actual, ...) EXPECT_TRUE(vali::matches(vali::Numbers(actual), __VA_ARGS__)) << "in " #actual
// The same, with a row of values for each rank.
#define EXPECT_VALUES_BY_RANK(actual, ...) \
  EXPECT_VALUES(actual, vali::by_rank<std::vector<long double>>(__VA_ARGS__))
// It equals what it was the first time that `agreement` saw it.
#define ASSERT_AGREES(agreement, actual) ASSERT_TRUE((agreement).check(#actual, vali::Numbers(actual)))

namespace vali {

// Whether the job has one of these numbers of ranks.
bool runs_on(std::initializer_list<int> counts);

// The one of `values` that belongs to this rank.
template <class T> T by_rank(std::initializer_list<T> values) { return values.begin()[rank()]; }

testing::AssertionResult matches(const Numbers &actual, const std::vector<long double> &expected);

// Remembers the first value of each expression that ASSERT_AGREES checks.
class Agreement {
public:
  testing::AssertionResult check(const char *name, const Numbers &actual);

private:
  std::map<std::string, std::vector<long double>> first_;
};

} // namespace vali

#endif
