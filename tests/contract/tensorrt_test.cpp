#include <future>
#include <latch>
#include <thread>

#include "api/load.h"
#include "core/text.h"
#include "platform/process.h"
#include "runtime/cuda_libraries.h"
#include "support/fixture.h"
#include "support/sim_tensorrt.h"
#include "tensorrt/builder.h"
#include "tensorrt/stage.h"
#include "tools/inspect.h"

namespace ortlane::testing {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kWidth = 2048;

/// Its models work element by element, so that every provider's answer is the same.
class TensorRt : public Contract {
 protected:
  void SetUp() override {
    Contract::SetUp();
    if (IsSkipped() || HasFailure() || simulated()) return;
    try {
      load_tensorrt();
    } catch (const Error& missing) {
      if (platform::environment("ORTLANE_REQUIRE_TENSORRT")) FAIL() << missing.what();
      GTEST_SKIP() << "It needs TensorRT.";
    }
  }

  bool simulated() const { return GetParam() == Target::simulated; }
  fs::path file() const { return folder_ / "model.onnx"; }
  void write(const std::string& graph) const { write_file(file(), model_proto(graph)); }

  static std::string weight(std::int64_t width = kWidth) {
    return initializer("w", DType::float32, {width}, embedded(floats({width})));
  }

  /// y = x * w, with a new w each time.
  void write_scaling(const Shape& shape = {-1, kWidth}) const {
    write(shaped_input("x", DType::float32, shape) + weight(shape.back()) +
          node("Mul", {"x", "w"}, "y") + output("y"));
  }

  Model build(const ModelSource& source, Options options) {
    options.provider = "tensorrt";
    if (options.cache_dir.empty()) options.cache_dir = folder_ / "cache";
    if (!simulated()) return load_model(source, choose_provider(options), options);
    return load_model(source, {std::make_unique<SimTensorRt>(sim(), options, world_)}, options);
  }

  Subject build(const Options& options = {.max_batch = 8}) {
    const auto source = ModelSource::from_file(file());
    return {build(source, options), plain_baseline(source, {.threads = 1}, nullptr)};
  }

  static Inputs rows(std::int64_t count) { return {{"x", floats({count, kWidth})}}; }

  /// Such as "1-4 stored, 5-8 hit".
  static std::string engines(const Model& model) {
    std::vector<std::string> each;
    for (const auto& [min, max, cache] : model.report().engines) {
      each.push_back(format("{}-{} {}", min, max, cache));
    }
    return join(each);
  }

  TemporaryFolder folder_;
  TensorRtWorld world_;
};

/// For what only the simulation can count or provoke.
class SimulatedTensorRt : public TensorRt {};

INSTANTIATE_TEST_SUITE_P(, TensorRt, ::testing::Values(Target::simulated, Target::cuda),
                         target_name);
INSTANTIATE_TEST_SUITE_P(, SimulatedTensorRt, ::testing::Values(Target::simulated), target_name);

TEST_P(TensorRt, EveryCallGetsItsOwnAnswerWithOrtsGraphOptionOn) {
  write_scaling({1, kWidth});
  const auto [model, plain] = build({.provider_options = {{"trt_cuda_graph_enable", "1"}}});
  std::vector<std::pair<Inputs, Outputs>> calls;
  for (int call = 0; call < 20; ++call) {
    const Inputs inputs = rows(1);
    calls.emplace_back(inputs, model.run(inputs));
  }
  for (const auto& [inputs, outputs] : calls) EXPECT_TRUE(same(outputs, plain(inputs)));
  expect_replays(model);
  EXPECT_EQ(model.report().provider, "tensorrt");
  EXPECT_NE(model.report().text().find("trt_cuda_graph_enable is replaced"), std::string::npos);
}

TEST_P(TensorRt, AnyThreadMayCallWithoutAnotherCapture) {
  write_scaling({1, kWidth});
  const Subject subject = std::async(std::launch::async, [&] {
                            Subject made = build({});
                            made.model.warm_up(rows(1));
                            return made;
                          }).get();
  const auto captured = subject.model.stats().graphs_captured;
  EXPECT_EQ(captured, 2U);
  on_threads(8, [&](int) {
    for (int call = 0; call < 25; ++call) EXPECT_TRUE(subject.matches(rows(1)));
  });
  for (int call = 0; call < 10; ++call) {
    std::thread([&] { EXPECT_TRUE(subject.matches(rows(1))); }).join();
  }
  EXPECT_EQ(subject.model.stats().graph_replays, 210U);
  EXPECT_EQ(subject.model.stats().graphs_captured, captured);
}

TEST_P(TensorRt, NoBatchSizeCausesABuild) {
  write(shaped_input("x", DType::float32, {-1, 8}) + shaped_input("b:0,", DType::float32, {-1, 8}) +
        node("Sub", {"x", "b:0,"}, "y") + output("y"));
  const Subject subject = build();
  EXPECT_EQ(engines(subject.model), "1-4 stored, 5-8 stored");
  const int builds = world_.builds;
  for (int round = 0; round < 5; ++round) {
    for (const std::int64_t count : {4, 1, 8, 9, 0, 21}) {
      EXPECT_TRUE(subject.matches({{"x", floats({count, 8})}, {"b:0,", floats({count, 8})}}));
    }
  }
  expect_replays(subject.model);
  EXPECT_EQ(world_.builds, builds);
}

TEST_P(SimulatedTensorRt, EachBatchGoesToTheEngineForItsSize) {
  write_scaling();
  const Subject subject = build({.graphs = Graphs::off, .max_batch = 64});
  EXPECT_EQ(world_.builds, 3);
  for (const auto& [count, top] : {std::pair{1, 4}, {4, 4}, {5, 16}, {16, 16}, {17, 64}, {2, 4}}) {
    EXPECT_TRUE(subject.matches(rows(count)));
    EXPECT_EQ(world_.last_top, top) << count;
  }
}

TEST_P(TensorRt, OtherDimensionsTakeTheirRangeFromPadOrRanges) {
  write_scaling({-1, -1, -1, 4});
  const Subject subject =
      build({.ranges = {{"x[2]", {2, 3, 5}}}, .max_batch = 2, .pad = {{"d1", {4, 8}}}});
  const auto call = [&](std::int64_t length, std::int64_t height) {
    return subject.matches({{"x", floats({2, length, height, 4})}});
  };
  EXPECT_TRUE(call(1, 2));
  EXPECT_TRUE(call(7, 5));
  EXPECT_TRUE(fails(kInvalid, {"\"x\"", "1 to 8 on axis 1"}, [&] { call(9, 2); }));
  for (int again = 0; again < 5; ++again) {
    EXPECT_TRUE(fails(kInvalid, {"2 to 5 on axis 2", "ranges"}, [&] { call(4, 6); }));
    EXPECT_TRUE(call(8, 3));
  }
  EXPECT_GT(subject.model.stats().graph_replays, 0U);
  EXPECT_TRUE(subject.model.report().notices.empty()) << subject.model.report().text();
}

TEST_P(TensorRt, ADimensionWithoutARangeIsRefusedAtLoad) {
  write_scaling({-1, -1, 4});
  EXPECT_TRUE(fails(kInvalid, {"axis 1", "\"d1\"", "ranges"}, [&] { build(); }));
  const auto refuses = [&](std::string_view words, const Options& options) {
    return fails(kInvalid, {words}, [&] { build(options); });
  };
  EXPECT_TRUE(refuses("\"width\"", {.ranges = {{"d1", {}}, {"width", {}}}, .max_batch = 8}));
  EXPECT_TRUE(refuses("Use buckets", {.ranges = {{"d0", {}}, {"d1", {}}}, .max_batch = 8}));
  EXPECT_TRUE(refuses("Widen", {.ranges = {{"d1", {}}}, .max_batch = 8, .pad = {{"d1", {4}}}}));
  EXPECT_EQ(world_.builds, 0);
}

TEST_P(TensorRt, APipelineBatchesAndKeepsStateOnItsEngines) {
  write(shaped_input("x", DType::float32, {-1, 8}) + shaped_input("s", DType::float32, {-1, 8}) +
        node("Add", {"x", "s"}, "next") + node("Neg", {"next"}, "y") + output("y") +
        output("next"));
  const auto [model, plain] = build({.ranges = {{"d0", {1, 4, 4}}}});
  const Pipeline pipeline({model}, {.max_batch = 4, .state = {{"s", "next"}}});
  auto sequence = pipeline.sequence();
  Tensor state = zero_tensor(DType::float32, {1, 8});
  for (int step = 0; step < 8; ++step) {
    const Tensor x = floats({1, 8});
    const Outputs wanted = plain({{"x", x}, {"s", state}});
    EXPECT_TRUE(same(sequence.run({{"x", x}}), only(wanted, {"y"})));
    state = wanted["next"];
  }
  expect_replays(pipeline);
  EXPECT_EQ(engines(pipeline), "1-4 stored");
}

TEST_P(TensorRt, ARetrainedOrResizedModelGetsEnginesOfItsOwn) {
  for (const std::int64_t width : {kWidth, kWidth, std::int64_t{3}, std::int64_t{3}, kWidth + 1}) {
    write_scaling({3, width});
    const Subject subject = build({});
    EXPECT_EQ(engines(subject.model), "3-3 stored");
    EXPECT_TRUE(subject.matches({{"x", floats({3, width})}}));
  }
}

TEST_P(TensorRt, NewExternalWeightsGetEnginesOfTheirOwn) {
  write(shaped_input("x", DType::float32, {1, kWidth}) +
        initializer("w", DType::float32, {kWidth}, external({{"location", "w.bin"}})) +
        node("Mul", {"x", "w"}, "y") + output("y"));
  for (int training = 0; training < 2; ++training) {
    write_file(folder_ / "w.bin", bytes_of(floats({kWidth})));
    EXPECT_TRUE(build({}).matches(rows(1)));
  }
  if (simulated()) {
    EXPECT_EQ(world_.builds_with_timings, 1);
  }
}

TEST_P(TensorRt, ARestartBuildsNothingEvenFromBytes) {
  write_scaling();
  build();
  const Subject again = build();
  EXPECT_EQ(engines(again.model), "1-4 hit, 5-8 hit");
  EXPECT_TRUE(again.matches(rows(7)));
  SKIP_ON_WINDOWS("a folder in memory");
  const std::string bytes = platform::read_file(file());
  EXPECT_EQ(engines(build(ModelSource::from_bytes(bytes), {.max_batch = 16})),
            "1-4 hit, 5-16 not stored");
}

TEST_P(SimulatedTensorRt, AnEngineOfBytesReachesNoDisk) {
  write_scaling();
  const std::string bytes = platform::read_file(file());
  const auto source = ModelSource::from_bytes(bytes);
  if (platform::kIsWindows) {
    EXPECT_TRUE(
        fails(ErrorCode::unsupported, {"from a file"}, [&] { build(source, {.max_batch = 4}); }));
    EXPECT_EQ(world_.builds, 0);
    return;
  }
  const Subject subject{build(source, {.max_batch = 4}),
                        plain_baseline(source, {.threads = 1}, nullptr)};
  for (int call = 0; call < 4; ++call) EXPECT_TRUE(subject.matches(rows(3)));
  expect_replays(subject.model);
  EXPECT_FALSE(world_.saw_folder_on_disk);
  EXPECT_FALSE(std::filesystem::exists(folder_ / "cache"));
}

TEST_P(SimulatedTensorRt, AnotherPrecisionLevelOrToolchainMisses) {
  write_scaling({1, kWidth});
  build({});
  EXPECT_EQ(engines(build({.precision = Precision::fp16}).model), "1-1 stored");
  EXPECT_EQ(engines(build({.builder_level = 5}).model), "1-1 stored");
  EXPECT_EQ(engines(build({.provider_options = {{"trt_sparsity_enable", "1"}}}).model),
            "1-1 stored");
  EXPECT_EQ(engines(build({.lanes = 3}).model), "1-1 hit");
  world_.toolchain = "another GPU";
  EXPECT_EQ(engines(build({}).model), "1-1 stored");
}

TEST_P(TensorRt, ADamagedEngineIsBuiltAgain) {
  write_scaling({1, kWidth});
  build({});
  for (const auto& entry : fs::directory_iterator(folder_ / "cache")) {
    fs::resize_file(entry, entry.file_size() * 9 / 10);
  }
  const Subject subject = build({});
  EXPECT_EQ(engines(subject.model), "1-1 stored");
  EXPECT_TRUE(subject.matches(rows(1)));
  EXPECT_EQ(engines(build({}).model), "1-1 hit");
}

TEST_P(SimulatedTensorRt, WhatTensorRtRejectsFromTheCacheIsBuiltAgain) {
  write_scaling({1, kWidth});
  build({});
  world_.rejects_engines = world_.rejects_timings = true;
  const Subject subject = build({});
  EXPECT_EQ(engines(subject.model), "1-1 stored");
  EXPECT_TRUE(subject.matches(rows(1)));
}

TEST_P(TensorRt, ACacheThatCannotBeWrittenCostsOnlyTheNextLoad) {
  write_scaling({1, kWidth});
  const Subject subject = build({.graphs = Graphs::require, .cache_dir = file() / "below a file"});
  EXPECT_EQ(engines(subject.model), "1-1 not stored");
  const int builds = world_.builds;
  fs::remove(file());
  EXPECT_TRUE(subject.matches(rows(1)));
  EXPECT_EQ(world_.builds, builds);
}

TEST_P(SimulatedTensorRt, TwoLoadsOnAnEmptyCacheBuildOnce) {
  write_scaling({1, kWidth});
  std::latch building(1);
  std::latch waiting(1);
  world_.during_build = [&] {
    if (world_.builds > 1) return;
    building.count_down();
    waiting.wait();
  };
  auto first = std::async(std::launch::async, [&] { return build({}); });
  building.wait();
  // The first call announces the build, and the next comes from the wait, or else from the end.
  int calls = 0;
  const Subject second = build({.progress = [&](const LoadProgress& progress) {
    if (progress.step == "building" && ++calls == 2) waiting.count_down();
    return true;
  }});
  EXPECT_EQ(engines(first.get().model), "1-1 stored");
  EXPECT_EQ(engines(second.model), "1-1 hit");
  EXPECT_EQ(world_.builds, 1);
}

TEST_P(TensorRt, ProgressCountsEnginesAndACancelledLoadKeepsThoseBuilt) {
  write_scaling();
  std::vector<std::string> seen;
  const auto note = [&](const LoadProgress& progress) {
    if (progress.step != "building") return true;
    seen.push_back(format("{}/{}", progress.done, progress.total));
    return seen.size() != 2;
  };
  EXPECT_TRUE(fails(ErrorCode::cancelled, {}, [&] { build({.max_batch = 8, .progress = note}); }));
  EXPECT_EQ(engines(build({.max_batch = 8, .progress = note}).model), "1-4 hit, 5-8 stored");
  EXPECT_EQ(join(seen), "0/2, 1/2, 0/2, 1/2, 2/2");
}

TEST_P(TensorRt, DeclinedNodesRunOnCudaAndAreReported) {
  write(shaped_input("x", DType::float32, {-1, kWidth}) + weight() + node("Abs", {"x"}, "inner") +
        node("Mul", {"inner", "w"}, "y") + output("y"));
  world_.declined_operator = "Abs";
  world_.inner_input = "inner";
  const Subject subject =
      build({.provider_options = {{"trt_op_types_to_exclude", "Abs"}}, .max_batch = 8});
  EXPECT_NE(subject.model.report().text().find("1 of 2 nodes, which leaves Abs on cuda"),
            std::string::npos);
  const int builds = world_.builds;
  for (const std::int64_t count : {1, 8, 3, 8, 8, 8, 8}) EXPECT_TRUE(subject.matches(rows(count)));
  EXPECT_EQ(world_.builds, builds);
  if (simulated()) {
    EXPECT_TRUE(explains(subject.model, "build again"));
  }
}

TEST_P(TensorRt, AModelOfWhichItTakesNothingIsRefused) {
  write_scaling({1, kWidth});
  world_.declined_operator = "Mul";
  EXPECT_TRUE(fails(ErrorCode::unsupported, {"takes none", "Mul on cuda"},
                    [&] { build({.provider_options = {{"trt_op_types_to_exclude", "Mul"}}}); }));
}

TEST_P(SimulatedTensorRt, AModelThatWouldBeBuiltWhileServingIsRefused) {
  write_scaling({1, kWidth});
  world_.builds_late = true;
  EXPECT_TRUE(fails(ErrorCode::unsupported, {"while serving", "constants"}, [&] { build({}); }));
}

TEST_P(SimulatedTensorRt, EachOfSeveralPartsMustBeBuiltAtTheLoad) {
  write(shaped_input("x", DType::float32, {1, kWidth}) + weight() + node("Mul", {"x", "w"}, "a") +
        node("Abs", {"a"}, "b") + node("Neg", {"b"}, "y") + output("y"));
  world_.declined_operator = "Abs";
  world_.builds_late = true;
  EXPECT_TRUE(fails(ErrorCode::unsupported, {"while serving"}, [&] { build({}); }));
  world_.builds_late = false;
  EXPECT_TRUE(build({}).matches(rows(1)));
}

TEST_P(TensorRt, TheNodesInsideABranchNeedNoEnginesOfTheirOwn) {
  const auto branch = [](const char* name, const std::string& op) {
    return graph_attribute(
        name, node(op, {"x"}, op + "1") + node("Relu", {op + "1"}, op + "2") + output(op + "2"));
  };
  write(shaped_input("x", DType::float32, {1, kWidth}) + shaped_input("flag", DType::boolean, {1}) +
        node("If", {"flag"}, "y", branch("then_branch", "Neg") + branch("else_branch", "Abs")) +
        output("y"));
  const Subject subject = build({});
  for (const bool flag : {false, true}) {
    EXPECT_TRUE(subject.matches({{"x", floats({1, kWidth})}, {"flag", TensorView(&flag, {1})}}));
  }
  world_.builds_late = true;
  if (!simulated()) return;
  EXPECT_TRUE(
      fails(ErrorCode::unsupported, {"while serving"}, [&] { build({.builder_level = 1}); }));
}

TEST_P(SimulatedTensorRt, APluginOrAPrecompiledEngineLoadsAndCanBeInspected) {
  const auto write_node = [&](const char* domain, const char* op, const std::string& attributes) {
    const auto graph = shaped_input("x", DType::float32, {-1, kWidth}) +
                       node(op, {"x"}, "y", bytes_field(proto::kNodeDomain, domain) + attributes) +
                       output("y");
    const auto opset =
        bytes_field(proto::kOpsetDomain, domain) + integer_field(proto::kOpsetVersion, 1);
    write_file(file(), model_proto(graph) + bytes_field(proto::kModelOpset, opset));
  };
  const Options options{.provider = "tensorrt", .ranges = {{"d0", {1, 4, 4}}}};
  for (const auto& [domain, op] :
       {std::pair("trt.plugins", "Negate_TRT"), {"com.microsoft", "EPContext"}}) {
    write_node(domain, op, {});
    const Model model = build(ModelSource::from_file(file()), options);
    ASSERT_EQ(model.inputs().size(), 1U);
    for (int call = 0; call < 4; ++call) {
      const Tensor x = floats({3, kWidth});
      EXPECT_EQ(model.run({{"x", x}})["y"].values<float>().back(), -x.values<float>().back()) << op;
    }
    const Inspection found = inspect_model(file(), options);
    EXPECT_EQ(found.signature.outputs.at(0).name, "y");
    EXPECT_EQ(found.profiles.size(), 1U);
  }
  write_node("com.microsoft", "EPContext", integer_attribute("embed_mode", 0));
  EXPECT_TRUE(fails(ErrorCode::unsupported, {"a file of its own"},
                    [&] { build(ModelSource::from_file(file()), options); }));
}

TEST_P(SimulatedTensorRt, TheAxesOfATensorBetweenPartsGetNamesWhenTheProviderAsks) {
  write(shaped_input("x", DType::float32, {-1, kWidth}) + node("Abs", {"x"}, "inner") +
        node("Neg", {"inner"}, "y") + output("y"));
  world_.declined_operator = "Abs";
  world_.inner_input = "inner";
  world_.wants_named_axes = true;
  EXPECT_TRUE(build().matches(rows(3)));
  world_.inner_input = "unknown";
  EXPECT_TRUE(fails(ErrorCode::unsupported, {"cannot be inferred", "unknown"}, [&] { build(); }));
}

TEST_P(SimulatedTensorRt, AShapeBetweenPartsHasARangeThatSurvivesASwapOfItsEnds) {
  write(shaped_input("x", DType::float32, {-1, kWidth}) + node("Shape", {"x"}, "inner") +
        node("Reshape", {"x", "inner"}, "y") + output("y"));
  world_.declined_operator = "Shape";
  world_.inner_input = "inner";
  world_.inner_is_a_shape = true;
  EXPECT_TRUE(build({.ranges = {{"d0", {1, 2, 8}}}}).matches(rows(5)));
}

TEST(TensorRtOptions, WeightsThatNoProtobufHoldsAreHandedOverApart) {
  const char* const key = "trt_load_user_initializer";
  EXPECT_FALSE(tensorrt::common_settings({}, std::size_t{1} << 30U).contains(key));
  EXPECT_EQ(tensorrt::common_settings({}, std::size_t{2} << 30U).at(key), "1");
}

TEST_P(SimulatedTensorRt, APartWhoseShapeDependsOnDataIsRefused) {
  write(shaped_input("x", DType::float32, {-1, 8}) + node("NonZero", {"x"}, "inner") +
        node("Cast", {"inner"}, "y", integer_attribute("to", 1)) + output("y"));
  world_.declined_operator = "NonZero";
  world_.inner_input = "inner";
  EXPECT_TRUE(fails(ErrorCode::unsupported, {"\"inner\"", "depends on the data"},
                    [&] { build({.ranges = {{"d0", {1, 4, 4}}}}); }));
}

TEST_P(TensorRt, AWeightInAnEngineCannotBeOverridden) {
  write(shaped_input("x", DType::float32, {1, kWidth}) +
        shaped_input("w", DType::float32, {kWidth}) + weight() + node("Mul", {"x", "w"}, "y") +
        output("y"));
  const Subject subject = build({});
  EXPECT_TRUE(subject.matches(rows(1)));
  EXPECT_TRUE(fails(ErrorCode::unsupported, {"\"w\"", "constants"}, [&] {
    subject.model.run({{"x", floats({1, kWidth})}, {"w", floats({kWidth})}});
  }));
}

TEST_P(TensorRt, Float16KeepsThePortsAndAboutTheAnswer) {
  write_scaling({1, kWidth});
  const auto [model, plain] = build({.precision = Precision::fp16});
  const Inputs inputs = rows(1);
  const Tensor got = model.run(inputs)["y"];
  const Tensor wanted = plain(inputs)["y"];
  for (std::int64_t index = 0; index < kWidth; ++index) {
    ASSERT_NEAR(got.values<float>()[index], wanted.values<float>()[index], 2e-3);
  }
  EXPECT_EQ(model.report().precision, "fp16");
}

TEST_P(SimulatedTensorRt, EnginesCountTowardsTheMemoryLimit) {
  write_scaling();
  const auto one = build({.graphs = Graphs::off, .max_batch = 64, .buckets = {64}});
  const auto three = build({.graphs = Graphs::off, .max_batch = 64});
  EXPECT_GE(three.model.stats().device_bytes,
            one.model.stats().device_bytes + 2 * kWidth * sizeof(float));
}

TEST_P(SimulatedTensorRt, AShapeRunsEagerlyOnceTheHostHasNoRoomForAnotherCopyOfTheModel) {
  write_scaling();
  const auto& budget = tensorrt::host_copies_budget();
  constexpr std::size_t kWeightBytes = kWidth * sizeof(float);
  const MemoryReservation other_models(budget,
                                       budget->limit() - budget->used() - 3 * kWeightBytes / 2);
  const std::size_t before = budget->used();
  const Subject subject = build({.ranges = {{"d0", {1, 4, 4}}}, .lanes = 1});
  for (int call = 0; call < 10; ++call) EXPECT_TRUE(subject.matches(rows(1 + call % 2)));
  EXPECT_EQ(subject.model.stats().plans, 1U);
  EXPECT_TRUE(explains(subject.model, "a quarter of the host's memory"));
  EXPECT_GT(budget->used(), before + kWeightBytes);
  subject.model.trim({.plans = true});
  EXPECT_EQ(budget->used(), before);
}

TEST_P(SimulatedTensorRt, APreviewShowsWhatALoadWouldBuild) {
  write_scaling();
  const auto preview = [&](const Options& options) {
    return tensorrt::preview_profiles(ModelSource::from_file(file()), options);
  };
  const auto before = preview({.max_batch = 64});
  ASSERT_EQ(before.size(), 3U);
  EXPECT_EQ(before[1].opt_rows, 16);
  EXPECT_EQ(before[1].provider_options.at("trt_profile_min_shapes"), "x:5x2048");
  EXPECT_EQ(before[1].provider_options.at("trt_profile_opt_shapes"), "x:16x2048");
  EXPECT_NE(before[0].cache_key, before[1].cache_key);
  EXPECT_EQ(before[0].cache_key, preview({.max_batch = 8})[0].cache_key);
  write_scaling();
  EXPECT_NE(before[0].cache_key, preview({.max_batch = 64})[0].cache_key);
}

TEST(TensorRtRanges, CoverEveryBatchSizeOnceAndEndAtBuckets) {
  const auto tops = [](const Options& options) {
    Shape each;
    for (const auto& [min, opt, max] : tensorrt::batch_ranges(options)) {
      EXPECT_EQ(min, each.empty() ? 1 : each.back() + 1);
      EXPECT_EQ(opt, max);
      each.push_back(max);
    }
    return each;
  };
  EXPECT_EQ(tops({.max_batch = 1}), Shape({1}));
  EXPECT_EQ(tops({.max_batch = 4}), Shape({1, 4}));
  EXPECT_EQ(tops({.max_batch = 20}), Shape({4, 20}));
  EXPECT_EQ(tops({.max_batch = 1024}), Shape({4, 16, 64, 256, 1024}));
  EXPECT_EQ(tops({.max_batch = 100, .buckets = {32, 2, 32}}), Shape({2, 32, 100}));
}

TEST(ProviderOptions, ThoseThatCouldHaveNoEffectAreRefused) {
  const auto refuses = [](std::string_view words, const Options& options) {
    return fails(kInvalid, {words}, [&] { choose_provider(options); });
  };
  EXPECT_TRUE(refuses("builder_level", {.builder_level = 2}));
  EXPECT_TRUE(refuses("0 to 5", {.provider = "tensorrt", .builder_level = 6}));
  EXPECT_TRUE(refuses("order", {.provider = "tensorrt", .ranges = {{"n", {4, 2, 8}}}}));
  EXPECT_TRUE(refuses("Use cache_dir", {.provider = "TensorrtExecutionProvider",
                                        .provider_options = {{"trt_engine_cache_path", "."}}}));
  EXPECT_TRUE(refuses("does not run on", {.device = "cpu", .provider = "tensorrt"}));
  EXPECT_TRUE(refuses("does not run on", {.device = "cuda", .provider = "cpu"}));
  EXPECT_TRUE(refuses("without provider", {.provider_library = "plugin.so"}));
  EXPECT_TRUE(refuses("fp32", {.provider = "openvino", .precision = Precision::fp32}));
}

TEST(ProviderOptions, AProviderThatIsMissingFailsTheLoad) {
  const auto lacks = [](std::initializer_list<std::string_view> words, const Options& options) {
    return fails(ErrorCode::unavailable, words,
                 [&] { Model::load(model_file("affine"), options); });
  };
  EXPECT_TRUE(lacks({"\"abacus\"", "cpu", "provider_library"}, {.provider = "abacus"}));
  EXPECT_TRUE(lacks({"absent.so"}, {.provider = "abacus", .provider_library = "absent.so"}));
  EXPECT_TRUE(lacks({"provider_library"},
                    {.provider = "abacus", .provider_library = model_file("affine")}));
  EXPECT_TRUE(lacks({}, {.device = "cuda:99", .provider = "tensorrt"}));
}

}  // namespace
}  // namespace ortlane::testing
