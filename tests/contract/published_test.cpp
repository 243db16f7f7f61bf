// Published models with their real weights, which `make test` downloads.

#include <algorithm>

#include "support/published.h"

namespace ortlane::testing {
namespace {

TEST_P(Contract, MinilmMatchesPlainOnnxRuntime) {
  const Subject subject = open(published("minilm"), {.lanes = 2});
  for (int call = 0; call < 12; ++call) {
    const Shape shape{1 + call % 2, call % 3 == 0 ? 32 : 9};
    const Tensor mask = zero_tensor(DType::int64, shape);
    std::ranges::fill(mask.values<std::int64_t>().first(mask.size() - call % 4), 1);
    EXPECT_TRUE(subject.matches({{"input_ids", integers(shape, 30'000)},
                                 {"attention_mask", mask},
                                 {"token_type_ids", integers(shape, 1)}}));
  }
  expect_replays(subject.model);
}

TEST_P(Contract, SileroIsCapturedOnceItsRateIsFixed) {
  for (const std::string name : {"silero_vad", "silero_vad_16k_op15"}) {
    const Tensor rate = scalar<std::int64_t>(16000);
    const Options options{.constants = {{"sr", rate}}};
    if (name == "silero_vad" && !folds_nested_branches()) {
      EXPECT_TRUE(fails(ErrorCode::unsupported, {"1.28"}, [&] { open(published(name), options); }));
      continue;
    }
    const auto [model, plain] = open(published(name), options);
    for (int call = 0; call < 8; ++call) {
      const Tensor samples = floats({1 + call % 2, 576});
      const Tensor state = floats({2, 1 + call % 2, 128});
      EXPECT_TRUE(same(model.run({{"input", samples}, {"state", state}}),
                       plain({{"input", samples}, {"state", state}, {"sr", rate}})));
    }
    expect_replays(model);
    EXPECT_TRUE(model.report().notices.empty()) << model.report().text();
    if (!on_gpu()) continue;
    EXPECT_LT(model.report().weights.bytes, 1'300'000U) << "The 8 kHz network is left out.";
    EXPECT_GT(model.report().weights.bytes, 1'200'000U) << "Sessions share the other.";
  }
}

void rotate_widths(const Subject& subject) {
  std::vector<std::pair<Inputs, Outputs>> calls;
  for (const int width : {320, 320, 352, 352, 384, 384, 416}) {
    const Inputs inputs{{"x", floats({1, 3, 48, width})}};
    calls.emplace_back(inputs, subject.plain(inputs));
  }
  for (const int call : {0, 1, 0, 2, 3, 2, 4, 5, 4, 1, 3, 5, 6, 0, 2, 4}) {
    EXPECT_TRUE(same(subject.model.run(calls[call].first), calls[call].second));
  }
  EXPECT_EQ(subject.model.stats().graph_replays, 9U) << subject.model.report().text();
}

TEST_P(OnCuda, OcrGraphsSurviveOtherWidths) {
  rotate_widths(open(published("ocr"), uncompiled({.rewrites = {{"all", false}}})));
}

// Without TF32, whose rounding would hide a small mistake in a kernel.
TEST_P(OnCuda, RewrittenOcrMatchesAtColdAndWarmWidths) {
  rotate_widths(open(published("ocr"), {.precision = Precision::fp32}));
}

}  // namespace
}  // namespace ortlane::testing
