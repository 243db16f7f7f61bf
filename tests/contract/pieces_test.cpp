// A model that no graph can hold whole is cut into pieces, most of which are compiled.

#include <array>

#include "support/compiling.h"

namespace ortlane::testing {
namespace {

Inputs utterance(const Tensor& x, float loudness = 0, std::int64_t pace = 3) {
  return {{"x", x},
          {"loudness", tensor_of(std::vector{loudness})},
          {"pace", tensor_of(std::vector{pace})}};
}

Inputs quiet_utterance(std::int64_t length) { return utterance(floats({1, 12, length})); }

std::ptrdiff_t compiled_plans_of(const Model& model, std::string_view piece,
                                 std::string_view sizes = {}) {
  return std::ranges::count_if(model.report().plans, [&](const PlanReport& plan) {
    return plan.tier == "compiled" && plan.inputs.starts_with(piece) &&
           plan.inputs.find(sizes) != std::string::npos;
  });
}

/// All but the noise, which differs from plain ONNX Runtime's.
AssertionResult speaks_as_plain(const Subject& subject, const Inputs& inputs) {
  const std::vector<std::string> outputs{"wave", "text"};
  return same(only(subject.model.run(inputs), outputs), only(subject.plain(inputs), outputs));
}

class Pieces : public WithCompiler {};
INSTANTIATE_TEST_SUITE_P(, Pieces, ::testing::Values(Target::simulated, Target::cuda), target_name);

TEST_P(Pieces, TheConvolutionsBeforeAndAfterASizeFromTheDataAreCompiled) {
  const Subject subject = open_exact("speech");
  const Inputs inputs = quiet_utterance(5);
  EXPECT_TRUE(speaks_as_plain(subject, inputs));
  subject.model.warm_up(inputs);
  EXPECT_TRUE(all_compiled(subject.model, 2));
  EXPECT_TRUE(explains(subject.model, "the Ceil node \"rounder\""));
  const Stats before = subject.model.stats();
  EXPECT_TRUE(speaks_as_plain(subject, inputs));
  EXPECT_EQ(subject.model.stats().graph_replays, before.graph_replays + 2);
  EXPECT_EQ(subject.model.stats().eager_runs, before.eager_runs + 1);
}

TEST_P(Pieces, LengthsThatNeverCameReplayInPlansForRanges) {
  const Subject subject = open_exact("speech");
  const auto has_ranges = [&] {
    return compiled_plans_of(subject.model, "piece 0", "2..16]") > 0 &&
           compiled_plans_of(subject.model, "piece 2", "2..32]") > 0;
  };
  std::int64_t calls = 0;
  const auto call = [&] {
    EXPECT_TRUE(speaks_as_plain(subject, quiet_utterance(4 + calls++ % 9)));
  };
  ASSERT_NO_FATAL_FAILURE(call_until(subject.model, call, has_ranges));
  const std::uint64_t replays = subject.model.stats().graph_replays;
  on_threads(2, [&](int) {
    for (const std::int64_t length : {3, 15})
      EXPECT_TRUE(speaks_as_plain(subject, utterance(floats({1, 12, length}), 0, 2)));
  });
  EXPECT_EQ(subject.model.stats().graph_replays, replays + 8);
}

TEST_P(Pieces, EachReplayGetsFreshNoiseAndASeedRepeatsIt) {
  const Inputs inputs = utterance(floats({1, 12, 4}), 1);
  const auto waves = [&](Options options) {
    const Model model = open_exact("speech", std::move(options)).model;
    model.warm_up(inputs);
    EXPECT_TRUE(all_compiled(model, 2));
    return std::array{model.run(inputs)["wave"], model.run(inputs)["wave"]};
  };
  const auto first = waves({.seed = 1});
  const auto again = waves({.seed = 1});
  EXPECT_FALSE(same(first[0], first[1]));
  EXPECT_TRUE(same(first[0], again[0]));
  EXPECT_TRUE(same(first[1], again[1]));
  EXPECT_FALSE(same(first[0], waves({.seed = 2})[0]));
}

TEST_P(Pieces, OnlyThePiecesThatAnOutputNeedsRun) {
  const Subject subject = open_exact("speech");
  const Inputs inputs = quiet_utterance(4);
  EXPECT_TRUE(same(subject.model.run(inputs, {.outputs = {"text"}}),
                   only(subject.plain(inputs), {"text"})));
  EXPECT_EQ(subject.model.stats().eager_runs, 1U);
}

TEST_P(Pieces, ARequestThatALaterPieceRefusesFailsAlone) {
  const Subject subject = open_exact("speech");
  // No memory holds so many frames.
  EXPECT_THROW(subject.model.run(utterance(floats({1, 12, 4}), 0, std::int64_t{1} << 45U)), Error);
  EXPECT_TRUE(speaks_as_plain(subject, quiet_utterance(4)));
}

TEST_P(Pieces, APipelineKeepsThePiecesOfItsModel) {
  const Subject speech = open_exact("speech");
  const Subject subject{Pipeline({speech.model}, {.lanes = 1}), speech.plain};
  const Inputs inputs = quiet_utterance(4);
  subject.model.warm_up(inputs);
  EXPECT_TRUE(all_compiled(subject.model, 2));
  EXPECT_TRUE(speaks_as_plain(subject, inputs));
}

TEST_P(Pieces, WithoutTheCompilerTheModelStaysWhole) {
  const Subject subject = open_exact("speech", uncompiled());
  EXPECT_TRUE(speaks_as_plain(subject, quiet_utterance(4)));
  EXPECT_EQ(subject.model.stats().eager_runs, 1U);
}

TEST_P(Pieces, AnUpdateUnderAMaskIsCompiledWithNoCut) {
  const Subject subject = open_exact("masked_update");
  const auto inputs = [] { return Inputs{{"x", floats({5, 8})}}; };
  subject.model.warm_up(inputs());
  EXPECT_TRUE(all_compiled(subject.model, 1));
  expect_right_replays(subject, inputs);
}

TEST_P(Pieces, AMeanOfWhatAMaskSelectsStaysEager) {
  const Subject subject = open_exact("masked_mean");
  const Inputs inputs{{"x", floats({5, 8})}};
  subject.model.warm_up(inputs);
  EXPECT_TRUE(explains(subject.model, "reduces over a size that depends on the data"));
  EXPECT_TRUE(subject.matches(inputs));
}

}  // namespace
}  // namespace ortlane::testing
