#include "batching/proof/proof.h"
#include "core/shapes.h"
#include "core/text.h"
#include "unit/rows_support.h"

namespace ortlane::testing {
namespace {

constexpr ErrorCode kUnsupported = ErrorCode::unsupported;

std::vector<std::filesystem::path> models_in(const std::string& folder) {
  const std::filesystem::directory_iterator files(built_file("test-models/rows/" + folder));
  return {begin(files), end(files)};
}

std::string expectation(const Opened& model) {
  return model.stage_graph.signature().metadata.custom.at("expect");
}

std::string outcome(Opened& model) try {
  return spell(model.layout());
} catch (const Error& failure) {
  return failure.what();
}

TEST(Rows, IndependentModelsAreAcceptedWithTheirAxes) {
  const auto files = models_in("accepted");
  EXPECT_GT(files.size(), 50U);
  for (const auto& file : files) {
    Opened model(file);
    EXPECT_EQ(outcome(model), expectation(model)) << file;
    EXPECT_EQ(model.notices, std::vector<std::string>()) << file;  // So the probe has run.
  }
}

TEST(Rows, DependentModelsAreRefusedByName) {
  const auto files = models_in("refused");
  EXPECT_GT(files.size(), 50U);
  for (const auto& file : files) {
    Opened model(file);
    EXPECT_TRUE(fails(kUnsupported, {expectation(model), "batch_axis"}, [&] { model.layout(); }))
        << file;
  }
}

/// The oracle: plain runs of single rows, against batches of them. Empty if no row runs alone.
std::optional<bool> merges_exactly(const std::filesystem::path& file,
                                   const proof::RowProof& claim) {
  Signature signature;
  const auto plain =
      plain_baseline(ModelSource::from_file(file), {.threads = 1}, nullptr, &signature);
  const int input_axis = claim.feeds.at(0).value();
  const int output_axis = claim.trace.outputs.at(0).plain_row_axis().value();
  std::optional<bool> verdict;
  for (const std::int64_t count : {2, 3, 4, 6}) {
    if (claim.trace.fixed_rows > 0 && count != claim.trace.fixed_rows) continue;
    Shape shape;
    for (const auto& size : *signature.inputs[0].shape)
      shape.push_back(size.size < 0 ? 6 : size.size);
    shape[input_axis] = count;
    const Tensor batch = floats(shape);
    std::vector<Tensor> alone;
    for (std::int64_t row = 0; row < count; ++row) {
      Tensor x = take_rows(batch, input_axis, row, 1);
      if (claim.trace.fixed_rows > 0) {  // The nearest to alone is first among zeros.
        const Tensor wide = zero_tensor(DType::float32, shape);
        std::ranges::copy(x.values<float>(), wide.values<float>().begin());
        x = wide;
      }
      try {
        const Tensor y = plain({{"x", x}})["y"];
        alone.push_back(claim.trace.fixed_rows > 0 ? take_rows(y, output_axis, 0, 1) : y);
      } catch (const Error&) {
        return verdict;
      }
    }
    const Tensor merged = plain({{"x", batch}})["y"];
    if (merged.shape().at(output_axis) != count) return false;
    for (std::int64_t row = 0; row < count; ++row) {
      if (!same(take_rows(merged, output_axis, row, 1), alone[row])) return false;
    }
    verdict = true;
  }
  return verdict;
}

TEST(Rows, WhateverRandomGraphIsProvenMergesExactly) {
  int checked = 0;
  int refused = 0;
  for (const auto& file : models_in("random")) {
    const Opened model(file, {.batch_axis = {{"x", 0}}});
    const auto analysis = proof::prove_rows(model.stage_graph, model.options).value();
    if (!analysis.refusal.empty()) {
      ++refused;
      continue;
    }
    std::optional<bool> verdict;
    EXPECT_NO_THROW(verdict = merges_exactly(file, analysis)) << file;
    EXPECT_NE(verdict, false) << file;
    checked += verdict ? 1 : 0;
  }
  EXPECT_GT(checked, 60);
  EXPECT_GT(refused, 60);
}

TEST(Rows, IndicesIntoAMaskNeedTheMaskToBeLongEnough) {
  const auto feeds_of = [](const AxisSum& sum) {
    std::vector<std::size_t> feeds;
    for (const FeedAxis& each : sum.axes) feeds.push_back(each.axis == 1 ? each.feed : SIZE_MAX);
    return feeds;
  };
  for (const std::string lookup : {"gather", "gather_nd", "scatter_nd"}) {
    const auto file = row_model("accepted/own_mask_by_" + lookup);
    const auto conditions = Opened(file).layout().conditions;
    ASSERT_EQ(conditions.size(), 1U) << lookup;
    EXPECT_EQ(feeds_of(conditions[0].size), (std::vector<std::size_t>{0, 1}));
    EXPECT_EQ(feeds_of(conditions[0].limit), std::vector<std::size_t>{2});
    Opened padded(file, {.pad = {{"T", {8}}}});
    EXPECT_TRUE(fails(kUnsupported, {"pad or state"}, [&] { padded.layout(); })) << lookup;
  }
}

TEST(Rows, ACallWhoseMaskIsTooShortIsNotMerged) {
  const Model model =
      Model::load(row_model("accepted/own_mask_by_gather"), {.device = "cpu", .max_batch = 4});
  const auto run = [&](std::int64_t length) {
    model.run({{"x", floats({1, 2})}, {"past", floats({1, 3})}, {"mask", floats({1, length})}});
  };
  EXPECT_THROW(run(4), Error);
  EXPECT_EQ(model.stats().batches, 0U);
  run(5);
  EXPECT_EQ(model.stats().batches, 1U);
}

TEST(Rows, PublishedModelsAreAccepted) {
  for (const auto& [name, layout] :
       std::map<std::string, std::string>{{"minilm", "0 0 0 -> 0"}, {"ocr", "0 -> 0"}}) {
    Opened model(published(name));
    EXPECT_EQ(outcome(model), layout) << name;
    EXPECT_EQ(model.notices, std::vector<std::string>()) << name;
  }
}

TEST(Rows, SileroHasTheRowsOfItsStateOnAxis1) {
  Opened one_rate(published("silero_vad_16k_op15"));
  EXPECT_EQ(outcome(one_rate), "0 1 - -> 0 1");
  if (!folds_nested_branches()) GTEST_SKIP() << "Fixing the rate needs ONNX Runtime 1.28.";
  Opened both_rates(published("silero_vad"), {.constants = {{"sr", scalar<std::int64_t>(16'000)}}});
  EXPECT_EQ(outcome(both_rates), "0 1 -> 0 1");
  EXPECT_TRUE(one_rate.notices.empty() && both_rates.notices.empty());
}

TEST(Rows, TheProbeCatchesWhatTheGraphHides) {
  Opened honest(row_model("other/plain"));
  EXPECT_EQ(outcome(honest), "0 -> 0");
  for (const auto& [name, words] : std::map<std::string, std::string>{
           {"refused/softmax_over_rows", R"(output "y" changed)"},
           {"refused/divided_by_batch_size", R"(output "y" changed)"},
           {"refused/row_index_added", R"(output "y" changed)"},
           {"refused/sum_over_rows", R"(output "y" had no entry for each row)"},
           {"refused/one_row_in_a_constant", "failed with several"}}) {
    Opened actual(row_model(name));
    actual.stage_graph = honest.stage_graph;
    EXPECT_TRUE(fails(kUnsupported, {words}, [&] { actual.layout(); })) << name;
  }
}

TEST(Rows, TheProbeMovesRowsInAFixedBatch) {
  const Opened honest(row_model("accepted/fixed_four"));
  Opened actual(row_model("refused/fixed_with_a_bias_for_each_place"));
  actual.stage_graph = honest.stage_graph;
  EXPECT_TRUE(fails(kUnsupported, {R"(output "y" changed)"}, [&] { actual.layout(); }));
}

TEST(Rows, TheProofStandsWhenNoTrialRuns) {
  Opened model(row_model("other/picky"));
  EXPECT_EQ(outcome(model), "0 -> 0");
  ASSERT_EQ(model.notices.size(), 1U);
  EXPECT_TRUE(model.notices[0].starts_with("No trial")) << model.notices[0];
}

TEST(Rows, StatedAxesAreFollowedAndChecked) {
  const auto with = [](const std::string& name, decltype(Options::batch_axis) axes) {
    return Opened(row_model(name), {.batch_axis = std::move(axes)});
  };
  EXPECT_EQ(spell(with("other/square", {}).layout()), "0 -> 0");
  EXPECT_EQ(spell(with("other/square", {{"x", 1}}).layout()), "1 -> 1");
  EXPECT_EQ(spell(with("other/square", {{"y", 1}}).layout()), "1 -> 1");
  EXPECT_EQ(spell(with("accepted/inputs_that_never_meet", {{"z", 0}}).layout()), "0 0 -> 0 0");
  EXPECT_TRUE(fails(kUnsupported, {R"("y" has its rows on axis 0)"},
                    [&] { with("other/plain", {{"y", 1}}).layout(); }));
  EXPECT_TRUE(fails(kUnsupported, {R"("y" has its rows on axis 0)"},
                    [&] { with("other/plain", {{"y", std::nullopt}}).layout(); }));
  EXPECT_TRUE(fails(kUnsupported, {"LSTM"}, [&] { with("accepted/lstm", {{"x", 0}}).layout(); }));
  EXPECT_TRUE(fails(kInvalid, {R"("z")", R"("x", "y")"},
                    [&] { with("other/plain", {{"z", 0}}).layout(); }));
  for (const int axis : {-1, 2}) {
    EXPECT_TRUE(
        fails(kInvalid, {R"("x")", "[N,4]"}, [&] { with("other/plain", {{"x", axis}}).layout(); }));
  }
}

TEST(Rows, AssumingIndependenceStillFindsTheAxes) {
  for (const auto& [name, layout] :
       std::map<std::string, std::string>{{"refused/softmax_over_rows", "0 -> 0"},
                                          {"refused/dynamic_quantization", "0 -> 0"},
                                          {"refused/unknown_operator_then_transpose", "0 -> 1"},
                                          {"refused/undeclared_rank", "0 -> 0"},
                                          {"refused/sum_over_rows", "0 -> !"}}) {
    Opened model(row_model(name), {.assume_independent_rows = true});
    EXPECT_EQ(outcome(model), layout) << name;
  }
}

TEST(Rows, AnOrtFileIsRefusedUnlessAssumed) {
  Opened model(built_file("test-models/rows/other/plain.ort"));
  EXPECT_TRUE(fails(kUnsupported, {".ort", "assume_independent_rows"}, [&] { model.layout(); }));
  model.options.assume_independent_rows = true;
  EXPECT_EQ(outcome(model), "0 -> 0");
}

TEST(Rows, FixedDimensionsFixTheBatch) {
  Opened model(row_model("other/plain"), {.dimensions = {{"N", 5}}});
  EXPECT_EQ(outcome(model), "0 -> 0 x5");
}

TEST(Rows, AGuessNeedsNoProof) {
  const auto guess = [](const std::string& name) {
    const auto layout = guess_row_layout(Opened(row_model(name)).stage_graph, {});
    return layout ? spell(*layout) : "none";
  };
  EXPECT_EQ(guess("accepted/state_on_axis_1"), "0 1 - -> 0 1");
  EXPECT_EQ(guess("refused/softmax_over_rows"), "0 -> 0");
  EXPECT_EQ(guess("refused/sum_over_rows"), "0 -> !");
  EXPECT_EQ(guess("refused/only_scalars"), "none");
}

/// Two models of one input and one output. The first one's output is unlisted.
StageGraph chain(const Opened& first, const Opened& second) {
  Signature signature = first.stage_graph.signature();
  signature.outputs.front().name = "middle";
  signature.outputs.insert(signature.outputs.begin(),
                           second.stage_graph.signature().outputs.front());
  signature.unlisted_outputs = 1;
  return {{first.stage_graph.parts.front(), second.stage_graph.parts.front()},
          {signature, {{PortRef{}}, {PortRef{0, 0}}}, {PortRef{1, 0}, PortRef{0, 0}}}};
}

TEST(Rows, TheLayoutIsCarriedFromPartToPart) {
  const auto analysed = [](const std::string& first, const std::string& second) {
    const Opened a(row_model(first));
    const Opened b(row_model(second));
    const StageGraph stage_graph = chain(a, b);
    const std::string objection = proof::prove_rows(stage_graph, {}).value().refusal;
    return objection.empty() ? spell(guess_row_layout(stage_graph, {}).value()) : objection;
  };
  EXPECT_EQ(analysed("accepted/transposed", "other/square"), "0 -> 1 1");
  EXPECT_EQ(analysed("accepted/transposed", "other/softmax_down"), "0 -> 1 1");
  EXPECT_EQ(analysed("other/plain", "accepted/fixed_four"), "0 -> 0 0 x4");
  EXPECT_EQ(analysed("refused/rows_merged_in_output", "other/regroup"), "0 -> 0 !");
  EXPECT_EQ(analysed("other/plain", "other/softmax_down"),
            R"(the Softmax node that gives "y" in model 1 computes across the rows, )"
            R"(and output "y" depends on that)");
}

}  // namespace
}  // namespace ortlane::testing
