#include <thread>

#include "support/fixture.h"

namespace ortlane::testing {
namespace {

using namespace std::chrono_literals;

/// Whether `condition` comes true within a time that no healthy machine needs.
bool comes_true(const std::function<bool()>& condition) {
  for (const auto end = Clock::now() + 60s; Clock::now() < end; std::this_thread::sleep_for(1ms)) {
    if (condition()) return true;
  }
  return false;
}

TEST_P(OnGpu, AnIdleModelGivesItsPlansBackInEachPause) {
  const Subject subject =
      open("dense", uncompiled({.graphs = Graphs::require, .idle_release = 5ms}));
  for (std::uint64_t pause = 1; pause <= 3; ++pause) {
    EXPECT_TRUE(subject.matches({{"x", floats({2, 8})}}));
    EXPECT_TRUE(comes_true([&] { return subject.model.stats().plans == 0; }));
    EXPECT_EQ(subject.model.stats().graphs_captured, pause);
  }
}

TEST_P(OnGpu, AnIdleModelKeepsThePlansThatOnlyAWarmUpCanMake) {
  const Subject subject =
      open("dense", uncompiled({.graphs = Graphs::warmed, .idle_release = 50ms}));
  subject.model.warm_up({{"x", floats({2, 8})}});
  subject.model.run({{"x", floats({1 << 16, 8})}});
  const std::uint64_t peak = subject.model.stats().peak_device_bytes;
  EXPECT_TRUE(comes_true([&] { return subject.model.stats().device_bytes + (1U << 20U) < peak; }));
  EXPECT_EQ(subject.model.stats().plans, 1U);
}

TEST_P(OnGpu, AModelIsNotIdleWhileARequestWaits) {
  const Options options{
      .graphs = Graphs::require, .idle_release = 1ms, .max_batch = 2, .max_delay = 1h};
  const Subject subject = open("dense", uncompiled(options));
  const Future waiting = subject.model.submit({{"x", floats({1, 8})}});
  EXPECT_TRUE(subject.matches({{"x", floats({2, 8})}}));
  EXPECT_FALSE(waiting.wait_for(50ms));
  EXPECT_EQ(subject.model.stats().plans, 1U);
  waiting.cancel();
  EXPECT_TRUE(comes_true([&] { return subject.model.stats().plans == 0; }));
}

TEST_P(OnGpu, IdleReleaseIsCheckedAndDelaysNoClose) {
  EXPECT_TRUE(fails(ErrorCode::invalid_argument, {"idle_release"},
                    [&] { open("dense", {.idle_release = -1s}); }));
  const Model model = open("dense", {.idle_release = 1h}).model;
  model.warm_up({{"x", floats({2, 8})}});
  EXPECT_EQ(model.stats().plans, 1U);
  model.close();
}

}  // namespace
}  // namespace ortlane::testing
