// A rewritten model takes every path that the written one does. The Python tests have the patterns.

#include <algorithm>

#include "core/compare.h"
#include "platform/file.h"
#include "support/mapped_writer.h"
#include "support/model_writer.h"
#include "support/published.h"
#include "weights/read_weights.h"

namespace ortlane::testing {
namespace {

const std::map<std::string, bool> kAllRewrites{{"all", true}};

/// The first row hides its first `hidden` tokens.
Inputs masked_tokens(const Shape& shape, std::size_t hidden) {
  const Tensor mask = zero_tensor(DType::int64, shape);
  std::ranges::fill(mask.values<std::int64_t>().subspan(hidden), 1);
  return {{"input_ids", integers(shape, 30'000)},
          {"attention_mask", mask},
          {"token_type_ids", integers(shape, 1)}};
}

// What float16 costs each model against plain ONNX Runtime in float32. On an H200 the largest
// errors are 1.5e-2 and 4.1e-4.
constexpr double kOcrInHalf = 2.2e-2;
constexpr double kOneLayerInHalf = 1e-3;

AssertionResult within(double limit, const Outputs& got, const Outputs& wanted) {
  if (got.size() != wanted.size()) return AssertionResult(false) << "An output is missing";
  double error = 0;
  for (const auto& [name, value] : wanted) {
    error = std::max(error, relative_error(got.value(name), value));
  }
  return AssertionResult(error <= limit) << "The error is " << error;
}

TEST_P(OnGpu, FusedMinilmIsCapturedAndBatched) {
  const Subject subject =
      open(published("minilm"), {.max_batch = 2, .buckets = {2}, .rewrites = kAllRewrites});
  for (const std::size_t hidden : {0, 3, 8, 1, 5, 8}) {
    EXPECT_TRUE(subject.matches(masked_tokens({hidden == 1 ? 1 : 2, 8}, hidden)));
  }
  expect_replays(subject.model);
  const Report report = subject.model.report();
  EXPECT_EQ(report.rewrites.at("layer_norm"), 13);
  EXPECT_EQ(report.batching.max_batch, 2) << report.text();
  EXPECT_EQ(report.weights.cache, "stored");
}

TEST_P(OnSimulated, AUnitTransposeIsRewrittenUnaskedAndReplays) {
  const Subject subject = open("one_token");
  for (int call = 0; call < 12; ++call) {
    EXPECT_TRUE(subject.matches({{"x", floats({1 + call % 2, 1, 4, 6})}}));
  }
  EXPECT_EQ(subject.model.report().rewrites.at("unit_transpose"), 1);
  expect_replays(subject.model);
}

TEST_P(OnCuda, RewrittenConvolutionalModelsAreCaptured) {
  const Subject chess = open(published("chess"), {.rewrites = kAllRewrites});
  const Subject ocr = open(published("ocr"), {.rewrites = kAllRewrites});
  const Model half = load(ModelSource::from_file(published("ocr")),
                          {.precision = Precision::fp16, .rewrites = kAllRewrites});
  for (int call = 0; call < 6; ++call) {
    EXPECT_TRUE(chess.matches({{"planes", random_tensor(DType::float16, {16, 112, 8, 8}, call)}}));
    const Inputs line{{"x", floats({1, 3, 48, 320})}};
    EXPECT_TRUE(ocr.matches(line));
    EXPECT_TRUE(within(kOcrInHalf, half.run(line), ocr.plain(line)));
  }
  for (const Model* model : {&chess.model, &ocr.model, &half}) expect_replays(*model);
}

/// y = Gelu(x @ w + b), with w in a file of its own.
class Rewriting : public Contract {
 protected:
  static constexpr std::int64_t kWidth = 64;
  static constexpr std::size_t kWeightBytes = kWidth * kWidth * sizeof(float);

  void SetUp() override {
    Contract::SetUp();
    write_file(folder / "data", bytes_of(floats({kWidth, kWidth})));
    write_file(file,
               model_proto(node("MatMul", {"x", "w"}, "p") + node("Add", {"p", "b"}, "s") +
                           node("Gelu", {"s"}, "y") +
                           initializer("w", DType::float32, {kWidth, kWidth},
                                       external({{"location", "data"}})) +
                           initializer("b", DType::float32, {kWidth}, embedded(floats({kWidth}))) +
                           shaped_input("x", DType::float32, {-1, kWidth}) + output("y")));
  }

  Report run_and_report(const Model& model) const {
    const RunFunction plain = plain_baseline(ModelSource::from_file(file), {.threads = 1}, nullptr);
    for (int call = 0; call < 5; ++call) {
      const Inputs inputs{{"x", floats({3, kWidth})}};
      EXPECT_TRUE(within(kOneLayerInHalf, model.run(inputs), plain(inputs)));
    }
    return model.report();
  }

  TemporaryFolder folder;
  std::filesystem::path file = folder / "model.onnx";
};
INSTANTIATE_TEST_SUITE_P(, Rewriting, ::testing::Values(Target::simulated, Target::cuda),
                         target_name);

TEST_P(Rewriting, EachFormHasItsOwnEntryInTheCache) {
  for (const char* cache : {"stored", "hit"}) {
    for (const Precision precision : {Precision::automatic, Precision::fp16}) {
      const Model model = load(ModelSource::from_file(file), {.precision = precision});
      const Report report = run_and_report(model);
      const bool half = precision == Precision::fp16;
      EXPECT_EQ(report.weights.cache, cache);
      EXPECT_EQ(report.weights.bytes, half ? kWeightBytes / 2 : kWeightBytes);
      EXPECT_EQ(report.precision == "fp16", half);
      expect_replays(model);
    }
  }
}

TEST_P(Rewriting, BytesOfAnySizeAreConverted) {
  constexpr std::uint32_t kDocString = 6;
  for (const std::size_t filler : {0, 17 << 20}) {
    const auto bytes =
        platform::read_file(file) + bytes_field(kDocString, std::string(filler, 'x'));
    const Model model = load(ModelSource::from_bytes(bytes, file.parent_path()),
                             {.precision = Precision::fp16, .rewrites = kAllRewrites});
    const Report report = run_and_report(model);
    EXPECT_EQ(report.weights.bytes, kWeightBytes / 2);
    EXPECT_EQ(report.precision, "fp16");
    expect_replays(model);
  }
}

TEST_P(Rewriting, TheRangeOfWeightsIsThatOfTheirPresentContent) {
  const Options options{.precision = Precision::fp16, .cache_dir = folder / "cache"};
  const MappedWriter writer(folder / "data");
  EXPECT_EQ(load(ModelSource::from_file(file), options).report().precision, "fp16");
  writer.write(7 * sizeof(float), bytes_of(scalar(-1e5F)));
  EXPECT_NE(load(ModelSource::from_file(file), options).report().precision, "fp16");
}

TEST(ParallelPeaks, AreThoseOfEachWholeWeight) {
  std::vector<float> values(2'000'000, 0.5F);
  values[999'999] = -7;
  values[1'600'000] = 9;
  const std::string bytes = bytes_of(tensor_of(values));
  const auto file = std::make_shared<DataFile>(std::string_view(bytes));
  const std::vector<Weight> weights{{"a", kFloat, {1'000'000}, file, 0, 4'000'000},
                                    {"b", kFloat, {1'000'000}, file, 4'000'000, 4'000'000},
                                    {"c", kFloat, {1000}, file, 0, 4000}};
  const auto find_peak = parallel_abs_max(weights);
  EXPECT_EQ(find_peak(weights[0]), 7);
  EXPECT_EQ(find_peak(weights[1]), 9);
  EXPECT_EQ(find_peak(weights[2]), 0.5F);
}

class RewritingOnSimulated : public Rewriting {};
INSTANTIATE_TEST_SUITE_P(, RewritingOnSimulated, ::testing::Values(Target::simulated), target_name);

TEST_P(RewritingOnSimulated, AModelWhoseOptimisedGraphCannotBeSavedKeepsItsPrecision) {
  const Options options{.precision = Precision::fp16, .cache_limit = 0};
  const Model model = load(ModelSource::from_file(file), options, Quirk::cannot_save);
  const Report report = run_and_report(model);
  EXPECT_EQ(report.precision, "fp16");
  EXPECT_TRUE(explains(model, "cannot share weights"));
}

}  // namespace
}  // namespace ortlane::testing
