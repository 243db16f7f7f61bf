// `ortlane check`: it passes what is right, and catches what is planted.

#include <algorithm>

#include "support/fixture.h"
#include "tools/check.h"

namespace ortlane::testing {
namespace {

using Names = std::vector<std::string>;

const CheckedPath& path_of(const CheckResult& result, const std::string& name) {
  return result.paths.at(std::ranges::find(result.paths, name, &CheckedPath::name) -
                         result.paths.begin());
}

/// Each with its failure, if it has one.
Names wrong_paths(const CheckResult& result) {
  Names names;
  for (const CheckedPath& path : result.paths) {
    if (result.is_wrong(path)) names.push_back(path.name + path.failure);
  }
  return names;
}

class Check : public Contract {
 protected:
  CheckResult check(const std::string& name, Options options, InputSpec spec = {}) const {
    options.threads = 1;
    const auto file = model_file(name);
    const auto from_file = [&](const Options& some) {
      return load(ModelSource::from_file(file), some);
    };
    Device* simulated_device = GetParam() == Target::simulated ? &device() : nullptr;
    return check_paths({file, options, from_file(options), from_file, simulated_device},
                       std::move(spec));
  }
};

class CheckOnSimulated : public Check {};

INSTANTIATE_TEST_SUITE_P(, Check, ::testing::Values(Target::host, Target::simulated, Target::cuda),
                         target_name);
INSTANTIATE_TEST_SUITE_P(, CheckOnSimulated, ::testing::Values(Target::simulated), target_name);

TEST_P(Check, RunsEveryWayOfCallingAndEveryLane) {
  const CheckResult result = check("two_outputs", {.lanes = 3});
  EXPECT_EQ(wrong_paths(result), Names());
  for (const char* name : {"eager", "concurrent callers", "submit", "slots", "into"}) {
    EXPECT_TRUE(path_of(result, name).errors.at(1).has_value()) << name;
  }
  EXPECT_EQ(path_of(result, "eager").replays, 0U);
  EXPECT_FALSE(path_of(result, "batching").ran);
  ASSERT_EQ(path_of(result, "replay").ran, on_gpu());
  if (!on_gpu()) return;
  EXPECT_EQ(path_of(result, "replay").detail, "on 3 of 3 lanes");
  EXPECT_EQ(path_of(result, "device tensors").replays, path_of(result, "device tensors").calls);
}

TEST_P(Check, PassesBatchingPaddingAndStateThatAreRight) {
  const auto passes = [&](const std::string& model, const Options& options, const char* path) {
    const CheckResult result = check(model, options);
    EXPECT_EQ(wrong_paths(result), Names()) << model;
    EXPECT_GT(path_of(result, path).calls, 0U) << model;
  };
  passes("second_axis", {.lanes = 2, .max_batch = 4}, "batching");
  passes("fixed_4", {.lanes = 1, .max_batch = 4}, "batching");
  passes("masked", {.lanes = 1, .pad = {{"T", {4, 8}}}}, "padding");
  passes("accumulate", {.lanes = 1, .max_batch = 4, .state = {{"s", "s_out"}}}, "state");
  passes("cache", {.lanes = 1, .state = {{"past", "present"}}}, "state");
}

TEST_P(Check, CatchesPaddingThatChangesAnAnswer) {
  const Options padded{
      .lanes = 1, .pad = {{"T", {4}}}, .pad_values = {{"x", 5}}, .assume_exact_padding = true};
  EXPECT_EQ(wrong_paths(check("row_max", padded)), Names{"padding"});
}

TEST_P(CheckOnSimulated, CatchesAStaleBufferOnALaneThatALoneCallerNeverTakes) {
  sim().stall_graph(2);
  const CheckResult result = check("dense", {.lanes = 3}, {.shapes = {{{"x", {2, 8}}}}});
  EXPECT_FALSE(result.agrees());
  EXPECT_EQ(wrong_paths(result).at(0), "replay");
  EXPECT_FALSE(result.is_wrong(path_of(result, "slots")));
}

TEST_P(CheckOnSimulated, CatchesAStaleBufferWithOneInputOfTheUsers) {
  sim().stall_graph(0);
  const CheckResult result = check("lookup", {.lanes = 1}, {.given = {{"ids", integers({5}, 49)}}});
  EXPECT_EQ(wrong_paths(result),
            (Names{"replay", "concurrent callers", "submit", "slots", "into", "device tensors"}));
}

TEST_P(CheckOnSimulated, CatchesStaleState) {
  sim().stall_graph(1);  // The first serves plain calls, and the second the sequences' steps.
  const Options options{.lanes = 1, .max_batch = 1, .state = {{"s", "s_out"}}};
  EXPECT_EQ(wrong_paths(check("only_state", options)), Names{"state"});
}

TEST_P(Check, RunsEachTierAndNamesIt) {
  if (GetParam() == Target::simulated) switch_on_compiling(sim());
  const CheckResult result = check("recurrent_layer", {.lanes = 2, .state = {{"s", "s_out"}}},
                                   {.shapes = {{{"x", {1, 8}}}}});
  EXPECT_EQ(wrong_paths(result), Names());
  EXPECT_EQ(path_of(result, "eager").tier, "eager");
  if (!on_gpu()) return;
  for (const char* name : {"replay", "submit", "into", "state"})
    EXPECT_EQ(path_of(result, name).tier, "compiled") << name;
  EXPECT_EQ(path_of(result, "before compiling").tier, "captured");
  for (const char* name : {"replay", "before compiling"})
    EXPECT_EQ(path_of(result, name).detail, "on 2 of 2 lanes") << name;
}

TEST_P(CheckOnSimulated, CatchesAStaleBufferOnEachLaneOfEachTier) {
  // In order: the first lane's captured graph, two compiled ones, and the other model's two.
  for (const auto& [graph, path] : {std::pair{2, "replay"}, {4, "before compiling"}}) {
    switch_on_compiling(sim());
    sim().stall_graph(graph);
    const CheckResult result = check("layers", {.lanes = 2}, {.shapes = {{{"x", {2, 8}}}}});
    EXPECT_EQ(wrong_paths(result).at(0), path);
  }
}

TEST_P(CheckOnSimulated, SaysWhyAPlanIsNotCompiled) {
  switch_on_compiling(sim());
  sim().compiled_error = 1;
  const CheckResult result = check("layers", {.lanes = 1}, {.shapes = {{{"x", {2, 8}}}}});
  EXPECT_TRUE(result.agrees());
  EXPECT_EQ(path_of(result, "replay").tier, "captured");
  EXPECT_NE(result.notes.at(0).find("x [2,8] is not compiled"), std::string::npos);
}

TEST_P(CheckOnSimulated, SaysWhyNothingWasReplayed) {
  const CheckResult result = check("nonzero", {});
  EXPECT_EQ(wrong_paths(result), Names());
  EXPECT_FALSE(path_of(result, "replay").ran);
  EXPECT_NE(path_of(result, "replay").detail.find("finder"), std::string::npos);
}

TEST_P(CheckOnSimulated, APathThatFailsIsADifference) {
  sim().fail_after(SimDevice::Call::launch, 4);
  const CheckResult result = check("dense", {.lanes = 1}, {.shapes = {{{"x", {2, 8}}}}});
  EXPECT_FALSE(result.agrees());
  EXPECT_NE(path_of(result, "replay").failure.find("launch failed"), std::string::npos);
}

}  // namespace
}  // namespace ortlane::testing
