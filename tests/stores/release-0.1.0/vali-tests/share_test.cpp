// Tests of share.c, first written by vali. Edit them freely: vali never overwrites this file.
// A recorded value is what the code gave when its test was written. It shows a change, not what is right.
#include "vali_test.hpp"

extern "C" {
int share(int total, int rank);
}

// Oracle: recorded values.
TEST(Share, TypicalInput) {
  const int total = 1;
  const int rank_ = 2;
  const int result = share(total, rank_);
  EXPECT_EQ(result, 0);
}

// Oracle: recorded values.
TEST(Share, WhenTotalIs3) {
  const int total = 3;
  const int rank_ = 2;
  const int result = share(total, rank_);
  EXPECT_EQ(result, 1);
}

// Oracle: recorded values.
TEST(Share, WhenRankIs1) {
  const int total = 1;
  const int rank_ = 1;
  const int result = share(total, rank_);
  EXPECT_EQ(result, 0);
}
