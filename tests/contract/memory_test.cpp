// Memory is bounded, visible, and can be given back.

#include "support/fixture.h"
#include "support/model_writer.h"

namespace ortlane::testing {
namespace {

constexpr std::size_t kMiB = std::size_t{1} << 20U;

TEST_P(Contract, TrimGivesBackAPeakAndKeepsGraphs) {
  const Subject subject = open("affine", uncompiled());
  for (int call = 0; call < 4; ++call) EXPECT_TRUE(subject.matches({{"x", floats({1, 1000})}}));
  const auto before = subject.model.stats().device_bytes;
  EXPECT_TRUE(subject.matches({{"x", floats({1, 8'000'000})}}));
  EXPECT_GT(subject.model.stats().device_bytes, before + 30 * kMiB);

  subject.model.trim();
  const Stats trimmed = subject.model.stats();
  EXPECT_LE(trimmed.device_bytes, before);
  EXPECT_GT(trimmed.peak_device_bytes, 30 * kMiB);
  EXPECT_TRUE(subject.matches({{"x", floats({1, 1000})}}));
  EXPECT_EQ(subject.model.stats().graph_replays, trimmed.graph_replays + (on_gpu() ? 1 : 0));
}

TEST_P(OnGpu, TrimCanDropThePlansToo) {
  const Subject subject = open("affine", {.lanes = 2});
  const auto loaded = subject.model.stats().device_bytes;
  subject.model.warm_up_shapes({{"x", {1, 2'000'000}}});
  subject.model.trim({.plans = true});
  const Stats stats = subject.model.stats();
  EXPECT_EQ(stats.plans, 0U);
  EXPECT_EQ(stats.device_bytes, loaded);
  EXPECT_EQ(stats.pinned_bytes, 0U);
  for (int call = 0; call < 4; ++call) EXPECT_TRUE(subject.matches({{"x", floats({1, 8})}}));
  expect_replays(subject.model);
}

TEST_P(Contract, TrimIsSafeWhileOthersRun) {
  const Subject subject = open("affine", {.lanes = 2});
  on_threads(4, [&](int thread) {
    for (int call = 0; call < 60; ++call) {
      if (thread == 0) subject.model.trim({.plans = call % 20 == 19});
      EXPECT_TRUE(subject.matches({{"x", floats({1, call % 2 == 0 ? 8 : 20'000})}}));
    }
  });
}

TEST_P(Contract, OutOfMemoryFailsOneCallAndChangesNothing) {
  const Subject subject = open("expand", uncompiled({.memory_limit = 32 * kMiB}));
  const auto expanded_to = [](std::int64_t size) {
    return Inputs{{"x", floats({1})}, {"shape", tensor_of<std::int64_t>({size})}};
  };
  for (int call = 0; call < 4; ++call) EXPECT_TRUE(subject.matches(expanded_to(100)));
  const Stats before = subject.model.stats();
  EXPECT_TRUE(fails(ErrorCode::out_of_memory, {"memory_limit of 32.0 MiB"},
                    [&] { subject.model.run(expanded_to(16'000'000)); }));
  EXPECT_LE(subject.model.stats().device_bytes, before.device_bytes);
  EXPECT_EQ(subject.model.stats().plans, before.plans);
  EXPECT_TRUE(subject.matches(expanded_to(100)));
  EXPECT_LE(subject.model.stats().peak_device_bytes, 32 * kMiB + plain_handle_bytes());
}

TEST(HostMemory, ARunThatRunsOutHalfwayFreesWhatItHadAllocated) {
  const std::string bytes =
      model_proto(shaped_input("x", kFloat, {1}) + shaped_input("shape", DType::int64, {1}) +
                  node("Expand", {"x", "shape"}, "once") +
                  node("Concat", {"once", "once"}, "twice", integer_attribute("axis", 0)) +
                  node("ReduceMax", {"twice"}, "y") + output("y"));
  const Model model = Model::load_bytes(std::as_bytes(std::span(bytes)),
                                        {.device = "cpu", .memory_limit = 48 * kMiB});
  const auto before = model.stats().device_bytes;
  // The 20 MB of `once` fit, and then the 40 MB of `twice` do not.
  EXPECT_TRUE(fails(ErrorCode::out_of_memory, {"memory_limit of 48.0 MiB"}, [&] {
    model.run({{"x", floats({1})}, {"shape", tensor_of<std::int64_t>({5'000'000})}});
  }));
  EXPECT_LE(model.stats().device_bytes, before);
}

TEST_P(Contract, RequestsThatFitAloneSucceedTogether) {
  const Subject subject = open("expand", {.memory_limit = 48 * kMiB});
  on_threads(6, [&](int thread) {
    for (std::int64_t call = 0; call < 4; ++call) {
      const std::int64_t size = 5'000'000 + 100'000 * thread + call;
      EXPECT_TRUE(
          subject.matches({{"x", floats({1})}, {"shape", tensor_of<std::int64_t>({size})}}));
    }
  });
  EXPECT_LE(subject.model.stats().peak_device_bytes, 48 * kMiB + plain_handle_bytes());
}

TEST_P(OnGpu, PlansGiveWayToARequestThatNeedsTheirMemory) {
  const Subject subject = open("affine", uncompiled({.lanes = 1, .memory_limit = 64 * kMiB}));
  subject.model.warm_up_shapes({{"x", {1, 1'500'000}}});
  ASSERT_EQ(subject.model.stats().plans, 1U);
  // Without Expand's help the simulated device needs memory for the output alone.
  const std::int64_t length = GetParam() == Target::cuda ? 4'800'000 : 13'000'000;
  EXPECT_TRUE(subject.matches({{"x", floats({1, length})}}));
  EXPECT_EQ(subject.model.stats().plans_evicted, 1U);
}

TEST_P(OnGpu, MemoryFollowsTheLanesNotTheThreads) {
  const Subject subject = open("affine", uncompiled({.lanes = 2}));
  // The oracle stays on one thread: under compute-sanitizer each further one costs it seconds.
  std::vector<std::pair<Inputs, Outputs>> calls;
  for (int call = 0; call < 600; ++call) {
    // Some shapes repeat and some never do, so both paths are in use.
    const Inputs inputs{{"x", floats({1, call % 2 == 0 ? 64 : 100 + call})}};
    calls.emplace_back(inputs, subject.plain(inputs));
  }
  on_threads(30, [&](int thread) {
    for (const auto& [inputs, wanted] : std::span(calls).subspan(20UL * thread, 20)) {
      EXPECT_TRUE(same(subject.model.run(inputs), wanted));
    }
  });
  // A slab of 2 MiB for each of 4 requests in flight, 2 lanes and 2 sessions, and one to spare.
  // Those requests and the graphs have a session each, with its handles.
  EXPECT_LE(subject.model.stats().peak_device_bytes, 18 * kMiB + 5 * plain_handle_bytes() / 2);
}

TEST_P(OnGpu, APlanThatFillsTheGpuTakesTwoLanesUnlessMoreAreAskedFor) {
  const auto graphs_for = [&](std::int64_t rows, int lanes) {
    const Model model = open("row_max", {.lanes = lanes}).model;
    model.warm_up({{"x", zero_tensor(DType::float32, {rows, 4096})}});
    return model.report().plans.at(0).graphs;
  };
  EXPECT_EQ(graphs_for(1, 0), 8);
  EXPECT_EQ(graphs_for(4096, 0), 2);
  EXPECT_EQ(graphs_for(4096, 3), 3);
}

TEST_P(OnGpu, HeldResultsDoNotPinMemoryWithoutBound) {
  const Subject subject = open("affine", {.lanes = 1});
  const Inputs inputs{{"x", floats({1, 4 * kMiB})}};
  subject.model.warm_up(inputs);
  std::vector<Outputs> held(24);
  for (Outputs& results : held) results = subject.model.run(inputs);
  EXPECT_LT(subject.model.stats().pinned_bytes, 300 * kMiB);
  EXPECT_TRUE(same(held.back(), subject.plain(inputs)));
}

TEST_P(OnGpu, ResultsPastThePinnedLimitReuseOnlyMemoryThatNobodyHolds) {
  const Subject subject = open("affine", {.lanes = 1});
  const Inputs first{{"x", floats({1, 4 * kMiB})}};
  const Inputs second{{"x", floats({1, 4 * kMiB})}};
  subject.model.warm_up(first);
  std::vector<Outputs> held(18);  // The last two are pageable.
  for (Outputs& results : held) results = subject.model.run(first);
  const void* released = held.back().at(0).value.tensor().data();
  held.pop_back();
  // This would take the released pages if they had gone back to malloc or to the system.
  const Tensor other = Tensor::empty(DType::float32, {1, 4 * kMiB});

  const Outputs again = subject.model.run(second);
  EXPECT_EQ(again.at(0).value.tensor().data(), released);
  subject.model.trim();
  subject.model.close();
  EXPECT_TRUE(same(again, subject.plain(second)));
  EXPECT_TRUE(same(held.back(), subject.plain(first)));
}

TEST_P(OnSimulated, MoreShapesThanFitDoNotThrash) {
  const Subject subject = open("convolutions", {.lanes = 1});
  const auto shape = [](int index) { return Shape{1, 16, 2, 2 + index}; };
  for (int index = 0; index < 32; ++index) subject.model.warm_up_shapes({{"x", shape(index)}});
  for (int call = 0; call < 40 * 30; ++call)
    EXPECT_TRUE(subject.matches({{"x", floats(shape(call % 40))}}));
  EXPECT_EQ(subject.model.stats().plans_evicted, 0U);

  // When the workload moves on, the plans follow.
  for (int call = 0; call < 100'000 && subject.model.stats().plans_evicted == 0; ++call) {
    ASSERT_TRUE(subject.matches({{"x", floats(shape(50))}}));
  }
  EXPECT_EQ(subject.model.stats().plans, 32U);
  EXPECT_EQ(subject.model.report().plans.at(0).inputs, "x [1,16,2,52]");
}

}  // namespace
}  // namespace ortlane::testing
