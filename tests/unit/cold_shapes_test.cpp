#include "exec/fallback_session.h"

#include <gtest/gtest.h>

namespace ortlane {
namespace {

using namespace std::chrono_literals;
using ConvPath = ConvDispatchPolicy::ConvPath;

/// Planning takes 100 ms, and has been measured on the shapes 1 and 2.
class ColdShapesTest : public ::testing::Test {
 protected:
  void SetUp() override {
    EXPECT_EQ(run({1, 10}), ConvPath::planning);
    EXPECT_EQ(run({1, 10}), ConvPath::planned);
    EXPECT_EQ(run({2, 10}), ConvPath::planning);
  }

  ConvPath run(const ConvDispatchPolicy::Call& call,
               ConvDispatchPolicy::Duration unplanned = 10ms) {
    const ConvPath way = shapes_.choose(call);
    shapes_.note(call, way,
                 way == ConvPath::unplanned  ? unplanned
                 : way == ConvPath::planning ? 100ms
                                             : 1ms);
    return way;
  }

 private:
  ConvDispatchPolicy shapes_;
};

TEST_F(ColdShapesTest, ShapesThatAlternateAreNeverPlannedAgain) {
  for (std::size_t call = 0; call < 100; ++call) {
    EXPECT_EQ(run({3 + call % 2, 10}), ConvPath::unplanned);
    EXPECT_EQ(run({2, 10}), ConvPath::planned);
  }
}

TEST_F(ColdShapesTest, AShapeThatStaysIsPlannedOnceItHasCostTwoPlannings) {
  for (int call = 0; call < 20; ++call) EXPECT_EQ(run({3, 10}), ConvPath::unplanned);
  EXPECT_EQ(run({3, 10}), ConvPath::planning);
  EXPECT_EQ(run({3, 10}), ConvPath::planned);
  EXPECT_EQ(run({2, 10}), ConvPath::unplanned);
}

TEST_F(ColdShapesTest, ATrialIsAlwaysPlanned) {
  EXPECT_EQ(run({.shapes = 3, .must_plan = true}), ConvPath::planning);
  EXPECT_EQ(run({2, 10}), ConvPath::unplanned);
}

TEST_F(ColdShapesTest, SizesThatKeepLosingToPlanningAreLeftToIt) {
  for (std::size_t call = 0; call < 3; ++call) {
    EXPECT_EQ(run({10 + call, 1000 + call}, 150ms), ConvPath::unplanned);
    EXPECT_EQ(run({20 + call, 10}), ConvPath::unplanned);
  }
  EXPECT_EQ(run({30, 1000}), ConvPath::planning);
  EXPECT_EQ(run({31, 999}), ConvPath::unplanned);
}

TEST_F(ColdShapesTest, AnOccasionalSlowRunChangesNothing) {
  for (std::size_t call = 0; call < 30; ++call) {
    EXPECT_EQ(run({10 + call, 1000}, call % 3 == 0 ? 10ms : 150ms), ConvPath::unplanned);
  }
}

}  // namespace
}  // namespace ortlane
