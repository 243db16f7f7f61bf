// What CUDA's libraries take for a model is counted, bounded, and given back.

#include <thread>

#include "support/fixture.h"

namespace ortlane::testing {
namespace {

class Handles : public Contract {
 protected:
  static constexpr std::size_t kSet = std::size_t{16} << 20U;

  void SetUp() override {
    Contract::SetUp();
    sim().handle_bytes = kSet;
  }

  std::size_t really_used() const { return sim().total_bytes() - sim().free_bytes(); }

  static void on_new_thread(const std::function<void()>& work) {
    on_threads(1, [&](int /*thread*/) { work(); });
  }
};
INSTANTIATE_TEST_SUITE_P(, Handles, ::testing::Values(Target::simulated), target_name);

TEST_P(Handles, OfFurtherSessionsCountTowardsTheLimit) {
  constexpr std::size_t kLimit = 6 * kSet;
  const Subject subject = open("convolutions", {.lanes = 1, .memory_limit = kLimit});
  for (std::int64_t width = 2; width < 14; ++width) {
    const Inputs inputs{{"x", floats({1, 16, 2, width})}};
    subject.model.warm_up(inputs);
    EXPECT_TRUE(subject.matches(inputs));
    EXPECT_EQ(subject.model.stats().device_bytes, really_used());
  }
  EXPECT_GT(subject.model.stats().plans, 1U);
  EXPECT_GT(subject.model.stats().plans_evicted, 0U);
  EXPECT_LE(subject.model.stats().peak_device_bytes, kLimit + plain_handle_bytes());
  subject.model.close();
  EXPECT_EQ(really_used(), 0U);
}

TEST_P(Handles, OfOnePlainSessionLeaveASmallLimitItsGraphs) {
  const Subject subject = open("affine", {.lanes = 1, .memory_limit = kSet - 1});
  for (int call = 0; call < 5; ++call) EXPECT_TRUE(subject.matches({{"x", floats({1, 8})}}));
  expect_replays(subject.model);
  EXPECT_EQ(subject.model.stats().device_bytes, really_used());
}

TEST_P(Handles, DoNotFollowShortLivedThreads) {
  // A pool of sessions serves the first, and workers of one session the second.
  for (const auto& [name, sets] : {std::pair{"affine", 1}, {"affine.ort", 4}}) {
    const Subject subject = open(name, {.graphs = Graphs::off});
    for (int call = 0; call < 100; ++call) {
      on_new_thread([&] { EXPECT_TRUE(subject.matches({{"x", floats({1, 8})}})); });
    }
    EXPECT_EQ(really_used() / kSet, sets) << name;
    EXPECT_EQ(subject.model.stats().device_bytes, really_used()) << name;
  }
}

TEST_P(Handles, StayWithinTheLimitForAnyNumberOfThreads) {
  for (const char* name : {"affine", "affine.ort"}) {
    const Subject subject = open(name, {.graphs = Graphs::off, .lanes = 1, .memory_limit = kSet});
    on_threads(8, [&](int /*thread*/) {
      for (int call = 0; call < 80; ++call) EXPECT_TRUE(subject.matches({{"x", floats({1, 8})}}));
    });
    // A plain session takes a third set too, when another thread runs it than the one that opened
    // it.
    EXPECT_LE(really_used(), 2 * kSet + plain_handle_bytes()) << name;
  }
}

TEST_P(Handles, AThreadThatLastsRunsASingleSessionItself) {
  const Subject subject = open("affine.ort");
  EXPECT_TRUE(subject.matches({{"x", floats({1, 8})}}));
  on_new_thread([&] {
    for (int call = 0; call < 100; ++call) EXPECT_TRUE(subject.matches({{"x", floats({1, 8})}}));
  });
  // The session's, a worker's, and those of the two callers.
  EXPECT_EQ(really_used() / kSet, 4U);
  EXPECT_GE(subject.model.stats().device_bytes, really_used());
}

TEST_P(Handles, WhatGraphsReserveIsCountedOnceForALaneAndGivenBack) {
  const Subject subject = open("affine", {.lanes = 2});
  sim().graph_reserved_bytes = 5 * kSet;
  for (const std::int64_t rows : {1, 2, 3}) subject.model.warm_up_shapes({{"x", {rows, 8}}});
  EXPECT_EQ(subject.model.stats().device_bytes - really_used(), 2 * 5 * kSet);
  subject.model.close();
  EXPECT_EQ(sim().graph_memory_trims(), 2);

  const Subject limited = open("affine", {.memory_limit = kSet});
  limited.model.warm_up_shapes({{"x", {1, 8}}});
  EXPECT_TRUE(limited.matches({{"x", floats({1, 8})}}));
  EXPECT_TRUE(explains(limited.model, "memory_limit has no room"));
}

}  // namespace
}  // namespace ortlane::testing
