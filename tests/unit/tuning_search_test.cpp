#include <gtest/gtest.h>

#include "core/compare.h"
#include "support/fixture.h"
#include "tune/search.h"
#include "tune/serialization.h"

namespace ortlane::testing {
namespace {

using namespace std::chrono_literals;
using tune::Settings;
using Names = std::vector<std::string>;

/// A model that takes `x`, in whose place the tests put what they need.
struct Listing {
  Options options;
  Report report;
  ir::Graph graph;
  std::vector<Dimension> declared{{2, ""}, {8, ""}};
  bool is_compiled = false;

  Listing(const std::string& provider, const Names& operators) {
    report.provider = provider;
    report.device = provider == "cpu" ? "cpu" : "cuda:0";
    for (const auto& op : operators) graph.main.nodes.emplace_back().op = op;
  }

  Names candidates() const {
    Signature signature;
    Port& x = signature.inputs.emplace_back();
    x.name = "x";
    x.shape = declared;
    Names names;
    for (const auto& candidate :
         tune::list_candidates({options, report, &graph, signature, 8, is_compiled})) {
      names.push_back(describe_settings(candidate.settings));
    }
    return names;
  }
};

TEST(TuningCandidates, FollowTheModelAndTheDevice) {
  EXPECT_EQ(Listing("cpu", {"Conv"}).candidates(),
            (Names{"rewrites=all=true", "threads=1", "threads=2", "threads=4", "threads=8"}));
  EXPECT_EQ(
      Listing("cuda", {"MatMul", "Conv", "Softmax"}).candidates(),
      (Names{"provider_options=prefer_nhwc=1", "provider_options=cudnn_conv_algo_search=EXHAUSTIVE",
             "lanes=2", "lanes=4", "lanes=16"}));
  const Names attention = Listing("cuda", {"Softmax", "MatMul"}).candidates();
  EXPECT_EQ(attention.at(0), "provider_options=sdpa_kernel=2");
}

TEST(TuningCandidates, ChooseNoKernelsOfOnnxRuntimeForACompiledModel) {
  Listing listing("cuda", {"Conv", "Softmax", "MatMul"});
  listing.is_compiled = true;
  EXPECT_EQ(listing.candidates(), (Names{"lanes=2", "lanes=4", "lanes=16"}));
}

TEST(TuningCandidates, LeaveWhatTheUserHasSet) {
  Listing listing("cuda", {"Conv", "com.microsoft.Attention"});
  listing.options = {.provider_options = {{"prefer_nhwc", "0"},
                                          {"sdpa_kernel", "1"},
                                          {"cudnn_conv_algo_search", "DEFAULT"}},
                     .lanes = 3};
  EXPECT_EQ(listing.candidates(), Names());
}

TEST(TuningCandidates, SlowNoOtherShapeOfAModelWithConvolutions) {
  Listing listing("cuda", {"Conv"});
  listing.options = {.lanes = 1};
  listing.declared[0] = {-1, "n"};
  EXPECT_EQ(listing.candidates(), Names());

  listing.options.max_batch = 8;
  listing.report.batching.buckets = {{1}, {2}, {4}, {6}, {8}};
  EXPECT_EQ(listing.candidates(), (Names{"provider_options=prefer_nhwc=1",
                                         "buckets=1,2,3,4,5,6,7,8", "buckets=1,2,4,8"}));
}

TEST(TuningCandidates, RepeatThePresentBucketsOnlyIfTuningChoseThem) {
  Listing listing("cuda", {"MatMul"});
  listing.options = {.lanes = 1, .max_batch = 4};
  listing.report.batching.buckets = {{1}, {2}, {4}};
  EXPECT_EQ(listing.candidates(), Names{"buckets=1,2,3,4"});

  listing.report.tuning.settings = {{"buckets", "1,2,4"}};
  EXPECT_EQ(listing.candidates(), (Names{"buckets=1,2,3,4", "buckets=1,2,4"}));
}

TEST(TuningTrials, CompileOnlyAModelWithOnePlan) {
  EXPECT_TRUE(tune::for_trials({}).compile);
  EXPECT_FALSE(tune::for_trials({.max_batch = 4}).compile);
  EXPECT_FALSE(tune::for_trials({.pad = {{"length", {8, 16}}}}).compile);
}

TEST(TuningMessages, CarryEveryOption) {
  Options options;
  options = {.batch_axis = {{"x", std::nullopt}, {"y", 1}},
             .preprocess = {{"x", Image{.mean = {0.5}}}},
             .constants = {{"k", floats({2})}}};
  const auto name = path_from_utf8(platform::kIsWindows ? "é.onnx" : "\xff.onnx");
  const auto request = tune::from_cbor<tune::WorkerRequest>(
      tune::to_cbor(tune::WorkerRequest{"", {}, {name, options, {}}}));
  EXPECT_EQ(request.trial.model, name);
  const Options& back = request.trial.options;
  EXPECT_EQ(tune::to_cbor(back), tune::to_cbor(options));
  EXPECT_EQ(back.batch_axis, options.batch_axis);
  EXPECT_EQ(back.preprocess.at("x").settings, options.preprocess.at("x").settings);
  EXPECT_TRUE(same(back.constants.at("k"), options.constants.at("k")));
}

TEST(TuningMessages, CarryEveryKindOfValue) {
  const Tensor words = tensor_of<std::string>({"a", std::string("\0\xff", 2)});
  const Value value =
      Value::sequence({Value::map(words, floats({2})), Value::map(words, floats({2}))});
  const Inputs inputs{{"x", value},
                      {"none", Value()},
                      {"empty", floats({0, 2})},
                      {"no_items", Value::sequence({})}};
  const std::string bytes = tune::to_cbor(tune::TrialOutcome{.samples = {{inputs, {}}}});
  const Inputs back = tune::from_cbor<tune::TrialOutcome>(bytes).samples.at(0).inputs;
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    EXPECT_EQ(relative_error(back.at(index).value(), inputs[index].value()), 0) << index;
  }
  EXPECT_TRUE(fails(ErrorCode::runtime, {"cut short"}, [&] {
    tune::from_cbor<tune::TrialOutcome>(bytes.substr(0, bytes.size() - 1));
  }));
  std::string newer = bytes;
  ++newer.back();  // The version, whose key sorts last.
  EXPECT_TRUE(fails(ErrorCode::runtime, {"another version"},
                    [&] { tune::from_cbor<tune::TrialOutcome>(newer); }));
}

/// Trials that take a second each on a clock of their own. Their times come from `seconds`.
class TuningSearch : public ::testing::Test {
 protected:
  tune::SearchResult search(const std::vector<Settings>& all, const TuneOptions& options = {}) {
    std::vector<tune::Candidate> candidates;
    for (const Settings& settings : all) candidates.push_back({settings, {1}});
    return tune::search(
        {}, candidates, options,
        [&](const tune::Trial& trial, const auto& should_continue) {
          return run(trial, should_continue);
        },
        [&] { return now; });
  }

  std::optional<tune::TrialOutcome> run(const tune::Trial& trial,
                                        const std::function<bool()>& should_continue) {
    const std::string candidate = describe_settings(trial.candidate.value_or(Settings()));
    do {
      now += 1s;
      if (!should_continue()) return std::nullopt;
    } while (candidate == "hangs=1");
    ++runs[candidate];
    tune::TrialOutcome outcome;
    for (int round = 0; round < 15; ++round) {
      outcome.best_seconds.push_back(seconds(describe_settings(trial.best), round));
      if (trial.candidate) outcome.candidate_seconds.push_back(seconds(candidate, round));
    }
    return outcome;
  }

  std::function<double(const std::string&, int round)> seconds = [](const auto&, int) {
    return 1.0;
  };
  std::map<std::string, int> runs;
  Clock::time_point now;
};

TEST_F(TuningSearch, WinnersBuildOnEachOtherAndReplaceTheirLike) {
  const std::map<std::string, double> times{
      {"defaults", 8}, {"a=1", 4}, {"a=1, b=1", 5}, {"a=1, c=1", 2}, {"a=2, c=1", 1}};
  seconds = [&](const std::string& settings, int) { return times.at(settings); };
  const auto report = search({{{"a", "1"}}, {{"b", "1"}}, {{"c", "1"}}, {{"a", "2"}}}).report;
  EXPECT_EQ(describe_settings(report.settings), "a=2, c=1");
  EXPECT_EQ(report.speedup, 8);
  EXPECT_EQ(report.trials.at(2).seconds, 5);
}

TEST_F(TuningSearch, NoiseDoesNotWin) {
  seconds = [&](const std::string& settings, int round) {
    if (settings == "slight=1") return 0.99;
    if (settings == "unsteady=1") return round % 3 == 0 ? 1.5 : 0.5;
    return settings == "lucky=1" && runs[settings] == 1 ? 0.5 : 1.0;
  };
  const auto report = search({{{"slight", "1"}}, {{"unsteady", "1"}}, {{"lucky", "1"}}}).report;
  EXPECT_EQ(report.settings, Settings());
  EXPECT_EQ(report.speedup, 1);
  EXPECT_EQ(runs["lucky=1"], 2);
}

TEST_F(TuningSearch, AHangCostsPartOfTheBudgetWhichIsKept) {
  const Settings hangs{{"hangs", "1"}};
  const auto report = search({hangs, {{"a", "1"}}, hangs, {{"b", "1"}}}, {.budget = 9s}).report;
  EXPECT_EQ(report.trials.at(1).failure, "It hung, and was killed after 4.0 s.");
  EXPECT_EQ(report.trials.at(2).failure, "");
  EXPECT_EQ(report.trials.at(3).failure, "The budget ran out.");
  EXPECT_EQ(report.trials.at(4).failure, "The budget ran out.");
  EXPECT_EQ(now.time_since_epoch(), 9s);
  EXPECT_TRUE(fails(ErrorCode::timeout, {"more time"}, [&] { search({}, {.budget = 1s}); }));
}

TEST_F(TuningSearch, TheCallbackEndsItWithItsBestSoFar) {
  seconds = [](const std::string& settings, int) { return settings == "defaults" ? 2.0 : 1.0; };
  const auto [report, stopped, out_of_time] =
      search({{{"a", "1"}}, {{"b", "1"}}, {{"c", "1"}}},
             {.progress = [](const TuneProgress& at) { return at.done < 2 && at.total == 4; }});
  EXPECT_TRUE(stopped && !out_of_time);
  EXPECT_EQ(describe_settings(report.settings), "a=1");
  EXPECT_EQ(runs.size(), 2U);
}

}  // namespace
}  // namespace ortlane::testing
