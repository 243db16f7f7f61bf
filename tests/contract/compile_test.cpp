// The compiled tier around its kernels: when it serves, what it refuses, and what it works under.
// tests/compiler checks the kernels themselves.

#include <algorithm>
#include <condition_variable>
#include <future>
#include <iostream>

#include "api/load.h"
#include "ortlane/pipeline.h"
#include "support/callers_stream.h"
#include "support/compiling.h"
#include "support/packed_inputs.h"

namespace ortlane::testing {
namespace {

using namespace std::chrono_literals;

/// Holds each compilation of a simulated device until it is released or stopped.
class CompilationGate {
 public:
  explicit CompilationGate(SimDevice& device) {
    device.before_build = [state = state_](const std::stop_token& stop) {
      std::unique_lock lock(state->mutex);
      ++state->arrived;
      state->changed.notify_all();
      state->changed.wait(lock, stop, [&] { return state->is_open; });
      check_not_stopped(stop);
    };
  }

  void wait_for_arrivals(int count) const {
    std::unique_lock lock(state_->mutex);
    ASSERT_TRUE(state_->changed.wait_for(lock, 60s, [&] { return state_->arrived >= count; }));
  }

  void release() const {
    const std::lock_guard lock(state_->mutex);
    state_->is_open = true;
    state_->changed.notify_all();
  }

 private:
  struct State {
    std::mutex mutex;
    std::condition_variable_any changed;
    int arrived = 0;
    bool is_open = false;
  };

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

Inputs rows_of_x(std::int64_t rows = 2) { return {{"x", floats({rows, 8})}}; }

AssertionResult stays_captured(const Model& model, std::string_view words) {
  const PlanReport plan = latest_plan(model);
  return AssertionResult(plan.tier == "captured" && plan.kernels == 0 &&
                         plan.not_compiled_reason.find(words) != std::string::npos)
         << model.report().text();
}

/// Repeats `call` until the plan that it uses is compiled, or never will be.
void call_until_final_tier(const Model& model, const std::function<void()>& call) {
  for (const auto end = Clock::now() + 120s; Clock::now() < end; std::this_thread::sleep_for(1ms)) {
    call();
    if (model.stats().plans == 0) continue;
    const PlanReport plan = latest_plan(model);
    if (plan.tier == "compiled" || !plan.not_compiled_reason.empty()) return;
  }
  FAIL() << model.report().text();
}

class Compiling : public WithCompiler {
 protected:
  /// Runs enough calls for the shape to get its plan, and for that to begin compiling.
  static void begin_compiling(const Subject& subject, std::int64_t rows = 2) {
    for (int call = 0; call < 4; ++call) EXPECT_TRUE(subject.matches(rows_of_x(rows)));
  }

  static void run_until_final_tier(const Subject& subject, std::int64_t rows = 2) {
    call_until_final_tier(subject.model, [&] { EXPECT_TRUE(subject.matches(rows_of_x(rows))); });
  }
};
INSTANTIATE_TEST_SUITE_P(, Compiling, ::testing::Values(Target::simulated, Target::cuda),
                         target_name);

class CompilingOnSimulated : public Compiling {};
INSTANTIATE_TEST_SUITE_P(, CompilingOnSimulated, ::testing::Values(Target::simulated), target_name);

TEST_P(Compiling, PlainCallsGoFromEagerToCapturedToCompiled) {
  const Subject subject = open_exact("layers");
  std::vector<std::string> tiers;
  call_until_final_tier(subject.model, [&] {
    EXPECT_TRUE(subject.matches(rows_of_x()));
    const std::string tier =
        subject.model.stats().plans == 0 ? "eager" : latest_plan(subject.model).tier;
    if (tiers.empty() || tiers.back() != tier) tiers.push_back(tier);
  });
  EXPECT_EQ(tiers, (std::vector<std::string>{"eager", "captured", "compiled"}))
      << subject.model.report().text();
  expect_right_replays(subject, [] { return rows_of_x(); });
  const PlanReport plan = latest_plan(subject.model);
  EXPECT_EQ(plan.replays, subject.model.stats().graph_replays);
  EXPECT_TRUE(plan.kernels > 0 && plan.kernels <= 2) << plan.kernels;
  EXPECT_TRUE(plan.runtime_nodes.empty());
  EXPECT_FALSE(plan.sealed) << "A plan that is compiled whole needs no session.";
}

TEST_P(Compiling, WarmUpReturnsWithCompiledGraphsOnEveryLane) {
  const Subject subject = open_exact("layers", {.graphs = Graphs::warmed, .lanes = 3});
  for (int call = 0; call < 8; ++call) EXPECT_TRUE(subject.matches(rows_of_x(1)));
  subject.model.warm_up(rows_of_x());
  EXPECT_TRUE(all_compiled(subject.model, 1));
  EXPECT_EQ(latest_plan(subject.model).graphs, 3);
  on_threads(4, [&](int) { expect_right_replays(subject, [] { return rows_of_x(); }); });
}

TEST_P(Compiling, TheOptionAndALowOptimizationKeepPlansCaptured) {
  for (const auto& [options, reason] :
       {std::pair{Options{.compile = false}, "compile is off"},
        {Options{.optimization = Optimization::basic}, "optimization"}}) {
    const Subject subject = open_exact("layers", options);
    subject.model.warm_up(rows_of_x());
    EXPECT_TRUE(stays_captured(subject.model, reason));
    expect_right_replays(subject, [] { return rows_of_x(); });
  }
}

TEST_P(CompilingOnSimulated, NoRequestWaitsForACompilation) {
  const CompilationGate gate(sim());
  const Subject subject = open_exact("layers", {.lanes = 2});
  begin_compiling(subject);
  gate.wait_for_arrivals(1);
  on_threads(4, [&](int thread) {
    for (int call = 0; call < 8; ++call) EXPECT_TRUE(subject.matches(rows_of_x(2 + thread % 2)));
  });
  begin_compiling(subject, 3);
  subject.model.trim();
  const Report report = subject.model.report();
  EXPECT_EQ(std::ranges::count(report.plans, "captured", &PlanReport::tier), 2) << report.text();
  gate.release();
  for (const int rows : {3, 2}) run_until_final_tier(subject, rows);
  EXPECT_TRUE(all_compiled(subject.model, 2));
}

TEST_P(CompilingOnSimulated, NoRequestWaitsForAnotherThreadsWarmUp) {
  const CompilationGate gate(sim());
  const Subject subject = open_exact("layers", {.graphs = Graphs::require});
  auto warming = std::async(std::launch::async, [&] { subject.model.warm_up(rows_of_x()); });
  gate.wait_for_arrivals(1);
  for (const int rows : {2, 3}) expect_right_replays(subject, [&] { return rows_of_x(rows); });
  subject.model.trim();
  gate.release();
  warming.get();
  EXPECT_TRUE(subject.matches(rows_of_x()));
  EXPECT_EQ(latest_plan(subject.model).tier, "compiled");
}

TEST_P(CompilingOnSimulated, AWrongProgramNeverServes) {
  sim().compiled_error = 0.5F;
  const Subject subject = open_exact("layers");
  run_until_final_tier(subject);
  EXPECT_TRUE(stays_captured(subject.model, "output \"y\" differed"));
  expect_right_replays(subject, [] { return rows_of_x(); });
}

TEST_P(CompilingOnSimulated, AModelThatAmplifiesRoundingGetsTheToleranceThatItsNoiseExplains) {
  sim().compiled_error = 0.05F;
  for (const bool reports_tf32 : {false, true}) {
    sim().reports_tf32 = reports_tf32;
    const Subject subject = open("amplifying", {.lanes = 1});
    subject.model.warm_up(rows_of_x());
    EXPECT_TRUE(all_compiled(subject.model, 1));
    EXPECT_GT(latest_plan(subject.model).tolerance, 0.02);
    EXPECT_LT(latest_plan(subject.model).tolerance, 0.4);
  }
}

TEST_P(CompilingOnSimulated, NoiseExcusesNoLargerError) {
  // One element is off by this, which is within the largest tolerance but beyond the model's noise.
  sim().compiled_error = 0.7F;
  for (const bool reports_tf32 : {false, true}) {
    sim().reports_tf32 = reports_tf32;
    const Subject subject = open("amplifying", {.lanes = 1});
    subject.model.warm_up(rows_of_x());
    EXPECT_TRUE(stays_captured(subject.model, "output \"y\" differed"));
  }
}

TEST_P(CompilingOnSimulated, ASlowerProgramNeverServes) {
  sim().program_time = 5 * sim().session_time;
  const Subject subject = open_exact("layers", {.lanes = 2});
  subject.model.warm_up(rows_of_x());
  EXPECT_TRUE(stays_captured(subject.model, "with ONNX Runtime's kernels"));
  EXPECT_EQ(latest_plan(subject.model).graphs, 2);
  expect_right_replays(subject, [] { return rows_of_x(); });
}

TEST_P(CompilingOnSimulated, VerifyRetiresACompiledPlanThatGoesWrong) {
  const Subject subject = open_exact("layers", {.verify = 1});
  subject.model.warm_up(rows_of_x());
  expect_right_replays(subject, [] { return rows_of_x(); });
  EXPECT_TRUE(all_compiled(subject.model, 1));
  sim().compiled_error = 0.5F;
  for (int call = 0; call < 8; ++call) EXPECT_TRUE(subject.matches(rows_of_x()));
  EXPECT_EQ(subject.model.stats().verified_requests, 11U);
  EXPECT_EQ(subject.model.stats().differing_requests, 1U);
  EXPECT_EQ(subject.model.stats().plans, 0U);
  EXPECT_TRUE(explains(subject.model, "its plan was retired"));
}

TEST_P(CompilingOnSimulated, CallersOnSeveralLanesCarryOnThroughTheChange) {
  const Subject subject = open_exact("layers", {.lanes = 3});
  on_threads(4, [&](int) {
    run_until_final_tier(subject);
    expect_right_replays(subject, [] { return rows_of_x(); });
  });
  on_threads(6, [&](int) {
    for (int call = 0; call < 2000 && latest_plan(subject.model).graphs < 3; ++call)
      EXPECT_TRUE(subject.matches(rows_of_x()));
  });
  EXPECT_TRUE(all_compiled(subject.model, 1));
  EXPECT_GT(latest_plan(subject.model).graphs, 1) << "The change drops the other lanes' graphs.";
}

TEST_P(CompilingOnSimulated, ARequestThatIsCancelledDuringTheChangeDoesNotSpoilIt) {
  const Subject subject = open_exact("layers");
  begin_compiling(subject);
  std::stop_source source;
  sim().before_capture = [&] { source.request_stop(); };
  call_until_final_tier(subject.model, [&] {
    const Inputs inputs = rows_of_x();
    try {
      EXPECT_TRUE(
          same(subject.model.run(inputs, {.stop = source.get_token()}), subject.plain(inputs)));
    } catch (const Error& failure) {
      EXPECT_EQ(failure.code(), ErrorCode::cancelled);
    }
  });
  EXPECT_TRUE(source.stop_requested());
  EXPECT_TRUE(all_compiled(subject.model, 1));
  expect_right_replays(subject, [] { return rows_of_x(); });
}

// What a plan is made of.

Inputs scaled_inputs(const Shape& shape, bool overrides_gain) {
  Inputs inputs{{"x", floats({2, 8})}, {"shape", tensor_of(shape)}};
  if (overrides_gain) inputs.emplace_back("gain", floats({8}));
  return inputs;
}

TEST_P(Compiling, ValuesReadOnTheHostOverridesAndOutputsEachHaveTheirPlan) {
  const Subject subject = open_exact("scaled_layer");
  const std::vector<std::tuple<Shape, bool, std::vector<std::string>>> cases{
      {{4, 4}, false, {}}, {{8, 2}, true, {"y", "h"}}, {{4, 4}, true, {"h"}}};
  for (const auto& [shape, overrides, outputs] : cases)
    subject.model.warm_up(scaled_inputs(shape, overrides), {.outputs = outputs});
  EXPECT_TRUE(all_compiled(subject.model, cases.size()));
  for (const auto& [shape, overrides, outputs] : cases)
    expect_right_replays(subject, std::bind_front(scaled_inputs, shape, overrides), outputs);
}

Inputs partial_inputs(std::int64_t axis, bool overrides_gain) {
  Inputs inputs = scaled_inputs({4, 4}, overrides_gain);
  inputs.emplace_back("host_axis", scalar(axis));
  inputs.emplace_back("lengths", integers({2}, 8));
  return inputs;
}

/// The names of the nodes that the latest plan leaves to ONNX Runtime.
std::set<std::string> nodes_left(const Model& model) {
  std::set<std::string> names;
  for (const auto& [subject, reason] : latest_plan(model).runtime_nodes) {
    EXPECT_FALSE(reason.empty());
    names.insert(subject.substr(subject.find('"') + 1, subject.size() - subject.find('"') - 2));
  }
  return names;
}

TEST_P(Compiling, NodesOfOnnxRuntimeRunBeforeBetweenAndAfterCompiledKernels) {
  const Subject subject = open_exact("partly_compiled", {.lanes = 2});
  const std::vector<std::tuple<std::int64_t, bool, std::vector<std::string>, std::set<std::string>>>
      cases{{1, false, {}, {"before", "between", "after", "shapeless", "reader"}},
            {0, true, {"y"}, {"before", "between"}},
            {1, true, {"z", "h"}, {"before", "between", "after"}}};
  for (const auto& [axis, overrides, outputs, left] : cases) {
    subject.model.warm_up(partial_inputs(axis, overrides), {.outputs = outputs});
    EXPECT_EQ(nodes_left(subject.model), left) << subject.model.report().text();
  }
  EXPECT_TRUE(all_compiled(subject.model, cases.size()));
  on_threads(2, [&](int) {
    for (const auto& [axis, overrides, outputs, left] : cases)
      expect_right_replays(subject, std::bind_front(partial_inputs, axis, overrides), outputs);
  });
}

TEST_P(CompilingOnSimulated, APlanWithNothingToCompileSaysSo) {
  const Subject subject = open_exact("partly_compiled");
  subject.model.warm_up(partial_inputs(1, false), {.outputs = {"sums"}});
  EXPECT_TRUE(stays_captured(subject.model, "CumSum node \"before\""));
  expect_right_replays(subject, std::bind_front(partial_inputs, 1, false), {"sums"});
}

TEST_P(Compiling, EachValueThatDecidesABranchHasItsPlan) {
  const Subject subject = open_exact("if");
  const auto inputs = [](bool flag) {
    return Inputs{{"x", floats({2, 8})}, {"flag", scalar(flag)}};
  };
  for (const bool flag : {true, false}) subject.model.warm_up(inputs(flag));
  EXPECT_TRUE(all_compiled(subject.model, 2));
  for (const bool flag : {true, false, true})
    expect_right_replays(subject, std::bind_front(inputs, flag));
  EXPECT_TRUE(subject.model.report().fallbacks.empty()) << subject.model.report().text();
}

// What a compiled plan works under.

TEST_P(Compiling, DeviceTensorsAndBuffersServeAsInAnyPlan) {
  const Subject subject = open_exact("layers");
  CallersStream stream(device());
  const auto call = [&] {
    const Tensor x = floats({2, 8});
    const Tensor wanted = subject.plain({{"x", x}})["y"];
    const Tensor both = stream.upload(x);
    const Tensor kept =
        subject.model.run({{"x", both}}, {.keep_on_device = true, .stream = stream.handle()})["y"];
    subject.model.run({{"x", both}}, {.into = {{"y", both}}, .stream = stream.handle()});
    const Tensor y = stream.read(both);
    stream.synchronize();
    EXPECT_TRUE(same(kept, wanted));
    EXPECT_TRUE(same(y, wanted));
  };
  call_until_final_tier(subject.model, call);
  EXPECT_TRUE(all_compiled(subject.model, 1));
  call();
  const Tensor x = floats({2, 8});
  const Outputs wanted = subject.plain({{"x", x}});
  subject.model.run({{"x", x}}, {.into = {{"y", x}}});
  EXPECT_TRUE(same(x, wanted["y"]));
}

TEST_P(Compiling, EachBucketOfBatchingAndPaddingIsCompiled) {
  const Subject subject = open_exact("masked", {.max_batch = 2, .pad = {{"T", {8}}}});
  const auto tokens = [](std::int64_t count) {
    return Inputs{{"x", floats({1, count, 4})}, {"mask", floats({1, count})}};
  };
  subject.model.warm_up(tokens(5));
  EXPECT_TRUE(all_compiled(subject.model, 2));
  on_threads(
      4, [&](int thread) { expect_right_replays(subject, std::bind_front(tokens, 2 + thread)); });
}

TEST_P(Compiling, APreprocessorFeedsCompiledKernels) {
  const Image image{{0.5, 0.4, 0.3}, {0.2, 0.3, 0.4}};
  const auto [model, plain] = open_exact("picture", {.preprocess = {{"x", image}}});
  const auto pixels = [] { return random_bits(DType::uint8, {1, 5, 7, 3}); };
  model.warm_up({{"x", pixels()}});
  EXPECT_TRUE(all_compiled(model, 1));
  for (int call = 0; call < 3; ++call) {
    const Tensor x = pixels();
    EXPECT_TRUE(same(model.run({{"x", x}}), plain({{"x", normalized_image(x, image, kFloat)}})));
  }
}

TEST_P(Compiling, APipelineCompilesEachModelThatAllowsIt) {
  const Subject layers = open_exact("layers");
  const Subject middle = open_exact("y_to_x", {.compile = false});
  const Subject subject{Pipeline({layers.model, middle.model, layers.model}, {.lanes = 1}),
                        [&](const Inputs& inputs) {
                          const Tensor x = middle.plain({{"y", layers.plain(inputs)["y"]}})["x"];
                          return layers.plain({{"x", x}});
                        }};
  subject.model.warm_up(rows_of_x());
  EXPECT_TRUE(all_compiled(subject.model, 1));
  expect_right_replays(subject, [] { return rows_of_x(); });

  // The last model does not run for this output.
  subject.model.warm_up(rows_of_x(), {.outputs = {"0.y"}});
  EXPECT_TRUE(all_compiled(subject.model, 2));
  const Inputs inputs = rows_of_x();
  EXPECT_TRUE(
      same(subject.model.run(inputs, {.outputs = {"0.y"}})["0.y"], layers.plain(inputs)["y"]));
}

// The checks of a compilation repeat a step, which must leave the state as it is.
TEST_P(Compiling, ASequenceKeepsItsStateThroughTheChange) {
  for (const std::int64_t max_batch : {0, 2}) {
    const Subject subject =
        open_exact("recurrent_layer", {.max_batch = max_batch, .state = {{"s", "s_out"}}});
    const Sequence sequence = subject.model.sequence();
    Tensor state = zero_tensor(kFloat, {1, 8});
    const auto step = [&] {
      const Inputs inputs = rows_of_x(1);
      const Outputs wanted = subject.plain({inputs[0], {"s", state}});
      EXPECT_TRUE(same(sequence.run(inputs), only(wanted, {"y"})));
      state = sequence.state().at(0).value().tensor();
      EXPECT_TRUE(same(state, wanted["s_out"]));
    };
    call_until_final_tier(subject.model, step);
    EXPECT_TRUE(all_compiled(subject.model, 1));
    for (int call = 0; call < 3; ++call) step();
  }
}

TEST_P(CompilingOnSimulated, EachReplicaCompilesForItsOwnDevice) {
  SimDevice& second = SimDevice::create(1, 1);
  switch_on_compiling(second);
  {
    const Options options{.lanes = 1, .cache_limit = 0};
    std::vector<ProviderChoice> choices;
    for (SimDevice* each : {&sim(), &second}) choices.push_back({sim_provider(*each, options)});
    const auto source = ModelSource::from_file(model_file("wide_layer"));
    const Subject subject{Model(load_impl(source, std::move(choices), options)),
                          open("wide_layer").plain};
    const auto inputs = [] { return Inputs{{"x", floats({1, 256})}}; };
    subject.model.warm_up(inputs());
    EXPECT_TRUE(all_compiled(subject.model, 2));
    on_threads(3, [&](int) { expect_right_replays(subject, inputs); });
  }
  EXPECT_EQ(second.allocated_bytes(), 0U);
}

// Memory. The fixture fails a test that leaks any.

constexpr std::size_t kWideWeightBytes = std::size_t{256} * 256 * sizeof(float);

Inputs wide_rows(std::int64_t rows) { return {{"x", floats({rows, 256})}}; }

TEST_P(CompilingOnSimulated, PlansSharePackedWeightsUntilTheLastOneGoes) {
  const Subject subject = open_exact("wide_layer");
  const auto held = [&](TrimOptions options) {
    subject.model.trim(options);
    return subject.model.stats().device_bytes;
  };
  const std::size_t loaded = held({});
  subject.model.warm_up(wide_rows(4));
  const std::size_t with_one = held({});
  subject.model.warm_up(wide_rows(3));
  EXPECT_TRUE(all_compiled(subject.model, 2));
  EXPECT_GE(with_one, loaded + kWideWeightBytes) << "The weight is not packed.";
  EXPECT_LT(held({}), with_one + kWideWeightBytes);
  for (const int rows : {3, 4}) expect_right_replays(subject, std::bind_front(wide_rows, rows));
  EXPECT_EQ(held({.plans = true}), loaded);
}

TEST_P(CompilingOnSimulated, AMemoryLimitTooSmallForCompilingLeavesThePlanServing) {
  const Model captured = open_exact("wide_layer", {.compile = false}).model;
  captured.warm_up(wide_rows(2));
  const Subject subject =
      open_exact("wide_layer", {.memory_limit = captured.stats().device_bytes + 4096});
  subject.model.warm_up(wide_rows(2));
  EXPECT_TRUE(stays_captured(subject.model, "memory_limit"));
  expect_right_replays(subject, std::bind_front(wide_rows, 2));
}

TEST_P(CompilingOnSimulated, TrimmingPlansAndClosingStopACompilation) {
  const CompilationGate gate(sim());
  const Subject subject = open_exact("layers");
  const std::size_t loaded = subject.model.stats().device_bytes;
  begin_compiling(subject);
  gate.wait_for_arrivals(1);
  subject.model.trim({.plans = true});
  EXPECT_LE(subject.model.stats().device_bytes, loaded);
  begin_compiling(subject);
  gate.wait_for_arrivals(2);
  subject.model.close();
  EXPECT_EQ(sim().allocated_bytes(), 0U);
}

TEST_P(CompilingOnSimulated, AnEvictedPlanStopsItsCompilationAndAnotherBegins) {
  const CompilationGate gate(sim());
  // CumSum makes each plan need a session of its own, and a model keeps 32 such plans.
  const Subject subject = open_exact("partly_compiled", {.graphs = Graphs::require});
  const auto call = [&](std::int64_t rows) {
    EXPECT_TRUE(subject.matches({{"x", floats({rows, 8})},
                                 {"shape", tensor_of(Shape{8, rows})},
                                 {"host_axis", scalar<std::int64_t>(1)},
                                 {"lengths", integers({rows}, 8)}}));
  };
  for (const int rows : {1, 1}) call(rows);
  gate.wait_for_arrivals(1);
  for (int rows = 2; rows <= 33; ++rows) call(rows);
  EXPECT_EQ(subject.model.stats().plans_evicted, 1U);
  gate.release();
  call_until_final_tier(subject.model, [&] { call(2); });
  EXPECT_EQ(latest_plan(subject.model).tier, "compiled") << subject.model.report().text();
}

TEST_P(Compiling, AModelMayCloseAsSoonAsItHasBegunToCompile) {
  const Subject subject = open_exact("layers");
  begin_compiling(subject);
  subject.model.close();
  EXPECT_EQ(subject.model.stats().device_bytes, 0U);
}

[[noreturn]] void exit_while_compiling() {
  SimDevice& device = SimDevice::create(0);
  switch_on_compiling(device);
  const CompilationGate gate(device);
  device.before_build = [wait = device.before_build](const std::stop_token& stop) {
    ignore_errors([&] { wait(stop); });
    std::cerr << "The compilation was stopped.\n";
  };
  const Options options{.cache_limit = 0};
  const Model model = load_model(ModelSource::from_file(model_file("layers")),
                                 {sim_provider(device, options)}, options);
  for (int call = 0; call < 4; ++call) model.run(rows_of_x());
  gate.wait_for_arrivals(1);
  std::exit(0);  // NOLINT(concurrency-mt-unsafe)
}

TEST(CompilingProcess, ExitStopsACompilationAndWaitsForIt) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(exit_while_compiling(), ::testing::ExitedWithCode(0), "compilation was stopped");
}

}  // namespace
}  // namespace ortlane::testing
