#include "exec/cold_shapes.h"

#include <gtest/gtest.h>

namespace ortlane {
namespace {

using namespace std::chrono_literals;
using Way = ColdShapes::Way;

/// Planning takes 100 ms, and has been measured on the shapes 1 and 2.
class ColdShapesTest : public ::testing::Test {
 protected:
  void SetUp() override {
    EXPECT_EQ(run({1, 10}), Way::planning);
    EXPECT_EQ(run({1, 10}), Way::planned);
    EXPECT_EQ(run({2, 10}), Way::planning);
  }

  Way run(const ColdShapes::Call& call, ColdShapes::Duration unplanned = 10ms) {
    const Way way = shapes_.choose(call);
    shapes_.note(call, way, way == Way::unplanned ? unplanned : way == Way::planning ? 100ms : 1ms);
    return way;
  }

 private:
  ColdShapes shapes_;
};

TEST_F(ColdShapesTest, ShapesThatAlternateAreNeverPlannedAgain) {
  for (std::size_t call = 0; call < 100; ++call) {
    EXPECT_EQ(run({3 + call % 2, 10}), Way::unplanned);
    EXPECT_EQ(run({2, 10}), Way::planned);
  }
}

TEST_F(ColdShapesTest, AShapeThatStaysIsPlannedOnceItHasCostTwoPlannings) {
  for (int call = 0; call < 20; ++call) EXPECT_EQ(run({3, 10}), Way::unplanned);
  EXPECT_EQ(run({3, 10}), Way::planning);
  EXPECT_EQ(run({3, 10}), Way::planned);
  EXPECT_EQ(run({2, 10}), Way::unplanned);
}

TEST_F(ColdShapesTest, ATrialIsAlwaysPlanned) {
  EXPECT_EQ(run({.shapes = 3, .must_plan = true}), Way::planning);
  EXPECT_EQ(run({2, 10}), Way::unplanned);
}

TEST_F(ColdShapesTest, SizesThatKeepLosingToPlanningAreLeftToIt) {
  for (std::size_t call = 0; call < 3; ++call) {
    EXPECT_EQ(run({10 + call, 1000 + call}, 150ms), Way::unplanned);
    EXPECT_EQ(run({20 + call, 10}), Way::unplanned);
  }
  EXPECT_EQ(run({30, 1000}), Way::planning);
  EXPECT_EQ(run({31, 999}), Way::unplanned);
}

TEST_F(ColdShapesTest, AnOccasionalSlowRunChangesNothing) {
  for (std::size_t call = 0; call < 30; ++call) {
    EXPECT_EQ(run({10 + call, 1000}, call % 3 == 0 ? 10ms : 150ms), Way::unplanned);
  }
}

}  // namespace
}  // namespace ortlane
