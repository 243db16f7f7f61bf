// What is captured, what is not, and that the answer is the same either way.

#include <algorithm>
#include <atomic>
#include <set>

#include "analysis/capture_rules.h"
#include "api/load.h"
#include "core/compare.h"
#include "ir/op_info.h"
#include "runtime/loader.h"
#include "runtime/providers.h"
#include "support/fixture.h"

namespace ortlane::testing {
namespace {

TEST_P(OnGpu, ANewShapeRunsEagerlyAndEarnsAPlan) {
  const Subject subject = open("affine");
  EXPECT_TRUE(subject.matches({{"x", floats({1, 8})}}));
  EXPECT_EQ(subject.model.stats().plans, 0U);
  EXPECT_TRUE(explains(subject.model, "not come back often enough"));
  for (int call = 1; call < 10; ++call) EXPECT_TRUE(subject.matches({{"x", floats({1, 8})}}));

  const Report report = subject.model.report();
  EXPECT_TRUE(report.fallbacks.empty());
  ASSERT_EQ(report.plans.size(), 1U);
  EXPECT_EQ(report.plans[0].inputs, "x [1,8]");
  EXPECT_EQ(report.plans[0].graphs, 1) << "A lone caller needs one lane.";
  EXPECT_EQ(report.plans[0].replays, 8U);
  EXPECT_EQ(report.stats.eager_runs, 2U);
  EXPECT_EQ(report.stats.batches, 10U);
  EXPECT_EQ(report.stats.bytes_uploaded, 320U);
  EXPECT_EQ(report.stats.bytes_downloaded, 320U);
}

TEST_P(OnGpu, ShapesSeenOnceGetOnlyThePlansOfTheirRanges) {
  if (GetParam() == Target::simulated) switch_on_compiling(sim());
  const Subject subject = open("affine");
  for (int rows = 1; rows <= 500; ++rows) EXPECT_TRUE(subject.matches({{"x", floats({rows, 8})}}));
  const Report report = subject.model.report();
  EXPECT_FALSE(report.plans.empty()) << report.text();
  EXPECT_LE(report.plans.size(), 7U) << "For up to 16, 32, 64, 128, 256, 384 and 512 rows.";
  for (const PlanReport& plan : report.plans)
    EXPECT_TRUE(plan.inputs.starts_with("x [2..")) << plan.inputs;
}

TEST_P(OnGpu, WithoutTheCompilerShapesSeenOnceGetNoPlanAndHoldNoMemory) {
  const Subject subject = open("affine", uncompiled());
  EXPECT_TRUE(subject.matches({{"x", floats({501, 8})}}));
  const auto held = subject.model.stats().device_bytes;
  for (int rows = 1; rows <= 500; ++rows) EXPECT_TRUE(subject.matches({{"x", floats({rows, 8})}}));
  EXPECT_EQ(subject.model.stats().plans, 0U);
  EXPECT_EQ(subject.model.stats().device_bytes, held);
}

TEST_P(OnGpu, ConcurrentCallersGainLanes) {
  const Subject subject = open("affine", uncompiled({.lanes = 3}));
  const auto lanes_in_use = [&] {
    const auto plans = subject.model.report().plans;
    return plans.empty() ? 0 : plans[0].graphs;
  };
  on_threads(6, [&](int) {
    // The oracle's answers come first, so that the callers meet in our model and not in it.
    std::vector<std::pair<Inputs, Outputs>> calls;
    while (calls.size() < 5) {
      const Inputs inputs{{"x", floats({1, 4096})}};
      calls.emplace_back(inputs, subject.plain(inputs));
    }
    for (int call = 0; call < 20'000 && (call < 100 || lanes_in_use() < 3); ++call) {
      const auto& [inputs, wanted] = calls[call % calls.size()];
      ASSERT_TRUE(same(subject.model.run(inputs), wanted));
    }
  });
  EXPECT_EQ(lanes_in_use(), 3);
}

TEST_P(OnGpu, WarmedCapturesOnlyInWarmUp) {
  const Subject subject = open("affine", {.graphs = Graphs::warmed, .lanes = 2});
  subject.model.warm_up({{"x", floats({1, 8})}});
  EXPECT_EQ(subject.model.stats().requests, 0U);
  for (int call = 0; call < 10; ++call) {
    EXPECT_TRUE(subject.matches({{"x", floats({1, 8})}}));
    EXPECT_TRUE(subject.matches({{"x", floats({2, 8})}}));
  }
  const Stats stats = subject.model.stats();
  EXPECT_EQ(stats.graphs_captured, 2U);
  EXPECT_EQ(stats.graph_replays, 10U);
  EXPECT_EQ(stats.eager_runs, 10U);
  EXPECT_TRUE(explains(subject.model, "warm_up"));
}

TEST_P(OnGpu, OffNeverCapturesAndRequireAlwaysDoes) {
  const Subject off = open("affine", {.graphs = Graphs::off});
  const Subject required = open("affine", {.graphs = Graphs::require});
  off.model.warm_up_shapes({{"x", {1, 8}}});
  for (int call = 0; call < 6; ++call) {
    EXPECT_TRUE(off.matches({{"x", floats({1, 8})}}));
    EXPECT_TRUE(required.matches({{"x", floats({call + 1, 8})}}));
  }
  EXPECT_EQ(off.model.stats().graphs_captured, 0U);
  EXPECT_EQ(required.model.stats().eager_runs, 0U);
}

TEST_P(OnGpu, RequireNamesWhatStopsAGraph) {
  EXPECT_TRUE(fails(ErrorCode::unsupported, {"\"chooser\"", "auto"},
                    [&] { open("if", {.graphs = Graphs::require}); }));
  const Model required = open("strings", {.graphs = Graphs::require}).model;
  EXPECT_TRUE(fails(ErrorCode::unsupported, {"\"text\""}, [&] {
    required.run({{"text", tensor_of<std::string>({"a"})}, {"x", floats({1})}});
  }));
}

TEST_P(OnGpu, BranchesAndLoopsRunEagerlyAndSayWhy) {
  for (const char* name : {"if", "if_in_function"}) {
    const Subject subject = open(name);
    for (int call = 0; call < 8; ++call) {
      EXPECT_TRUE(subject.matches({{"x", floats({1, 8})}, {"flag", scalar(call % 2 == 0)}}));
    }
    EXPECT_TRUE(explains(subject.model, "If node"));
    EXPECT_EQ(subject.model.stats().graph_replays, 0U);
  }
  const Subject loop = open("loop");
  for (std::int64_t trips = 0; trips < 6; ++trips) {
    EXPECT_TRUE(loop.matches({{"x", floats({1, 8})}, {"trips", scalar(trips)}}));
  }
  EXPECT_TRUE(explains(loop.model, "Loop node"));
}

TEST_P(OnSimulated, AScanRunsEagerlyAndRequireRefusesItLikeALoop) {
  const Subject scan = open("scan");
  for (int call = 0; call < 6; ++call) {
    EXPECT_TRUE(scan.matches({{"start", floats({8})}, {"x", floats({3, 8})}}));
  }
  EXPECT_TRUE(explains(scan.model, "Scan node"));
  const Options strict{.graphs = Graphs::require};
  EXPECT_TRUE(fails(ErrorCode::unsupported, {"Scan node"}, [&] { open("scan", strict); }));
  EXPECT_TRUE(fails(ErrorCode::unsupported, {"Loop node"}, [&] { open("loop", strict); }));
}

TEST_P(OnGpu, AnInnerShapeThatDependsOnTheDataRunsEagerly) {
  const Subject subject = open("inner_nonzero");
  for (int zeros = 0; zeros < 12; ++zeros) {
    const Tensor x = floats({16});
    std::fill_n(x.values<float>().begin(), zeros, 0.0F);
    EXPECT_TRUE(subject.matches({{"x", x}}));
  }
  EXPECT_TRUE(explains(subject.model, "NonZero node \"finder\""));
}

TEST_P(OnGpu, RandomNumbersDoNotRepeat) {
  const Model model = open("random").model;
  std::set<float> drawn;
  for (int call = 0; call < 8; ++call)
    drawn.insert(model.run({{"x", floats({4})}})["y"].values<float>()[0]);
  EXPECT_EQ(drawn.size(), 8U);
  EXPECT_TRUE(explains(model, "random"));
}

TEST_P(OnGpu, ShapeArithmeticOnTheHostIsCaptured) {
  const Subject subject = open("shape_arithmetic");
  for (int call = 0; call < 15; ++call)
    EXPECT_TRUE(subject.matches({{"x", floats({2 + call % 3, 4, 2})}}));
  expect_replays(subject.model);
}

TEST_P(OnGpu, ANodeOnTheHostIsNamed) {
  const Subject subject = open("host_node");
  for (int call = 0; call < 5; ++call) EXPECT_TRUE(subject.matches({{"x", floats({2, 8})}}));
  EXPECT_TRUE(explains(subject.model, "\"scaler\" runs on the CPU"));
}

TEST_P(OnSimulated, RequireTakesShapeArithmeticAndRefusesARoundTrip) {
  const Options strict{.graphs = Graphs::require};
  const Subject harmless = open("shape_arithmetic", strict);
  EXPECT_TRUE(harmless.matches({{"x", floats({2, 4, 2})}}));
  expect_replays(harmless.model);
  EXPECT_TRUE(fails(ErrorCode::unsupported, {"\"scaler\" runs on the CPU"},
                    [&] { open("host_node", strict).model.run({{"x", floats({2, 8})}}); }));
}

TEST_P(OnGpu, AnInputReadOnTheHostIsPartOfThePlan) {
  const Subject subject = open("reshape");
  for (int call = 0; call < 15; ++call) {
    const std::int64_t rows = 2 + call % 3;
    EXPECT_TRUE(
        subject.matches({{"x", floats({12})}, {"shape", tensor_of<std::int64_t>({rows, -1})}}));
  }
  EXPECT_EQ(subject.model.stats().plans, 3U);
  expect_replays(subject.model);
}

TEST_P(OnGpu, AGraphSurvivesEagerRunsThatReusePinnedMemory) {
  const Subject subject = open("ragged", uncompiled({.graphs = Graphs::warmed, .lanes = 2}));
  subject.model.warm_up_shapes({{"x", {1, 820}}});
  for (int round = 0; round < 100; ++round) {
    if (round % 25 == 0) subject.model.warm_up_shapes({{"x", {200 + round, 820}}});
    EXPECT_TRUE(subject.matches({{"x", floats({2 + round, 820})}}));
    EXPECT_TRUE(subject.matches({{"x", floats({1, 820})}}));
  }
  EXPECT_EQ(subject.model.stats().graph_replays, 100U) << subject.model.report().text();
}

TEST_P(OnGpu, ConvolutionGraphsSurviveOtherShapes) {
  const Subject subject = open("convolutions", uncompiled());
  const int height = GetParam() == Target::cuda ? 128 : 6;
  const auto calls_at = [&](int width) {
    std::vector<std::pair<Inputs, Outputs>> calls;
    for (int call = 0; call < 6; ++call) {
      const Inputs inputs{{"x", floats({8, 16, height, width})}};
      calls.emplace_back(inputs, subject.plain(inputs));
    }
    return calls;
  };
  const std::vector rotation{calls_at(32), calls_at(40), calls_at(48)};
  for (int round = 0; round < 6; ++round) {
    if (round == 4) {
      EXPECT_TRUE(subject.matches({{"x", floats({8, 16, height, 56})}}));
    }
    for (const auto& calls : rotation) {
      EXPECT_TRUE(same(subject.model.run(calls[round].first), calls[round].second));
    }
  }
  // Coming back to a known shape costs nothing: it is a replay.
  EXPECT_EQ(subject.model.stats().graph_replays, 12U);
  EXPECT_TRUE(subject.model.report().plans.at(0).sealed);
}

TEST_P(OnGpu, StatelessOperatorsShareOneSessionAcrossShapes) {
  const Subject subject = open("stateless", uncompiled({.lanes = 2}));
  const std::vector<Shape> sizes{{1, 5}, {2, 17}, {16, 200}, {1, 1}, {3, 64}, {4, 300}};
  const auto inputs = [](const Shape& size) {
    return Inputs{{"x", floats({size[0], size[1], 32})}, {"ids", integers(size, 9)}};
  };
  for (std::size_t known = 1; known <= sizes.size(); ++known) {
    subject.model.warm_up(inputs(sizes[known - 1]));
    on_threads(2, [&](int) {
      for (const Shape& size : std::span(sizes).first(known))
        EXPECT_TRUE(subject.matches(inputs(size)));
    });
  }
  EXPECT_EQ(subject.model.stats().eager_runs, 0U) << subject.model.report().text();
  const bool tested_version = graphs_survive_other_shapes({}, runtime_info().version);
  EXPECT_EQ(subject.model.report().plans.at(0).sealed, !tested_version);
}

TEST(StatelessOperators, AreAllInTheModelThatTestsThem) {
  const Options options{.optimization = Optimization::none};
  const auto nodes = cpu_provider(options)
                         ->open({ModelSource::from_file(model_file("stateless"))}, {})
                         ->placement()
                         .nodes;
  for (const std::string& op : ir::operators_with(ir::kStateless)) {
    // The optimiser makes these of the others.
    if (op.starts_with("com.microsoft.") || op == "MemcpyFromHost") continue;
    EXPECT_NE(std::ranges::find(nodes, op, &PlacedNode::op), nodes.end()) << op;
  }
}

TEST_P(OnGpu, CapturesAndOtherModelsDoNotDisturbEachOther) {
  const Subject capturing = open("affine", uncompiled({.lanes = 1}));
  const Inputs inputs{{"x", floats({2, 64})}};
  const Outputs wanted = open("embedded").plain(inputs);
  std::atomic<bool> done = false;
  on_threads(3, [&](int thread) {
    for (int rows = 1; thread == 0 && rows <= 30; ++rows) {
      const Inputs own{{"x", floats({rows, 8})}};
      capturing.model.warm_up(own);
      EXPECT_TRUE(capturing.matches(own));
    }
    if (thread == 0) done = true;
    while (thread == 1 && !done) {
      EXPECT_TRUE(same(load(ModelSource::from_file(model_file("embedded"))).run(inputs), wanted));
    }
    while (thread == 2 && !done)
      device().release(MemoryKind::device, device().allocate(MemoryKind::device, 4096), 4096);
  });
  EXPECT_EQ(capturing.model.stats().graph_replays, 30U);
  EXPECT_EQ(capturing.model.stats().captures_failed, 0U);
}

TEST_P(OnCuda, AShapeComputedOnTheDeviceFallsBackAndLeavesCudaUsable) {
  const Subject subject = open("computed_reshape");
  for (int call = 0; call < 12; ++call) {
    const float rows = 2.0F + static_cast<float>(call % 3);
    EXPECT_TRUE(
        subject.matches({{"x", floats({12})}, {"sizes", tensor_of<float>({rows, 12 / rows})}}));
  }
  EXPECT_EQ(subject.model.stats().graph_replays, 0U);
  EXPECT_TRUE(explains(subject.model, "in the middle of the run"));
  EXPECT_TRUE(open("affine", {.graphs = Graphs::require}).matches({{"x", floats({1, 8})}}));
}

TEST_P(OnCuda, AKernelMayDeclineToBeCaptured) {
  // ONNX Runtime 1.31 will not capture a Concat of more than 32 inputs.
  const Subject subject = open("ragged_40");
  for (int call = 0; call < 40; ++call) {
    EXPECT_TRUE(subject.matches({{"x", floats({call % 2 == 0 ? 1 : 2 + call, 820})}}));
  }
  EXPECT_TRUE(subject.model.stats().graph_replays > 0 || explains(subject.model, "declines"));
  EXPECT_LE(subject.model.stats().captures_failed, 1U);
}

TEST_P(OnCuda, AKernelThatUploadsItsOwnTablesIsRightEitherWay) {
  const Subject subject = open("gather_nd");
  for (int call = 0; call < 12; ++call) {
    EXPECT_TRUE(subject.matches({{"x", floats({4, 8})}, {"at", integers({5, 2}, 3)}}));
  }
  EXPECT_TRUE(subject.model.stats().graph_replays > 0 || explains(subject.model, "host memory"));
}

TEST_P(OnCuda, Fp32TurnsTf32Off) {
  constexpr std::size_t kSize = 512;
  const Tensor a = floats({kSize, kSize});
  const Tensor b = floats({kSize, kSize});
  const auto left = a.values<float>();
  const auto right = b.values<float>();
  std::vector<float> first_row(kSize);
  for (std::size_t column = 0; column < kSize; ++column) {
    double sum = 0;
    for (std::size_t k = 0; k < kSize; ++k) sum += double{left[k]} * right[k * kSize + column];
    first_row[column] = static_cast<float>(sum);
  }
  const auto error = [&](Precision precision, Graphs graphs, std::string_view stated) {
    const Model model = open("matmul", {.precision = precision, .graphs = graphs}).model;
    EXPECT_EQ(model.report().precision, stated);
    const Tensor y = model.run({{"a", a}, {"b", b}})["y"];
    return relative_error(TensorView(y.values<float>().data(), {kSize}),
                          TensorView(first_row, {kSize}));
  };
  for (const Graphs graphs : {Graphs::off, Graphs::require}) {
    EXPECT_LT(error(Precision::fp32, graphs, "fp32"), 1e-5);
    EXPECT_GT(error(Precision::automatic, graphs, "tf32"), 1e-5) << "This needs Ampere or newer.";
  }
}

}  // namespace
}  // namespace ortlane::testing
