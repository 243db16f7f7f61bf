#include <cmath>
#include <future>

#include "core/compare.h"
#include "core/text.h"
#include "core/waiting.h"
#include "support/fixture.h"
#include "tools/bench.h"

namespace ortlane::testing {
namespace {

using namespace std::chrono_literals;

TEST(Tensors, BadShapesAndTypesAreRefused) {
  const std::vector<float> six(6);
  EXPECT_TRUE(fails(kInvalid, {"needs 8 values", "6"}, [&] { TensorView(six, {2, 4}); }));
  EXPECT_TRUE(fails(kInvalid, {"negative"}, [&] { TensorView(six, {-1, 6}); }));
  EXPECT_TRUE(
      fails(kInvalid, {"too many"}, [] { Tensor::empty(DType::int8, {1LL << 32, 1LL << 32}); }));
  EXPECT_TRUE(fails(kInvalid, {"null"}, [] { TensorView(nullptr, DType::int8, {1}); }));
  EXPECT_TRUE(fails(kInvalid, {"float32, not int32"}, [&] { TensorView(six, {6}).values<int>(); }));
  EXPECT_EQ(Tensor::empty(DType::int4, {7}).size_bytes(), 4U);
}

TEST(Halves, EveryValueSurvivesAFloatAndTiesGoToEven) {
  for (unsigned bits = 0; bits < 0x10000; ++bits) {
    Float16 half;
    half.bits = static_cast<std::uint16_t>(bits);
    const auto wide = static_cast<float>(half);
    ASSERT_TRUE(std::isnan(wide) ? (bits & 0x7fffU) > 0x7c00 : Float16(wide).bits == bits) << bits;
  }
  EXPECT_EQ(Float16(1.0F).bits, 0x3c00);
  EXPECT_EQ(static_cast<float>(Float16(2049.0F)), 2048);
  EXPECT_EQ(static_cast<float>(Float16(2051.0F)), 2052);
  EXPECT_EQ(static_cast<float>(Float16(65519.0F)), 65504);
  EXPECT_TRUE(std::isinf(static_cast<float>(Float16(65520.0F))));
  EXPECT_EQ(static_cast<float>(BFloat16(257.0F)), 256);
}

TEST(Comparison, AllowsRoundingAndNothingElse) {
  const Tensor wanted = tensor_of<float>({1, 2, NAN, INFINITY});
  EXPECT_TRUE(agree(tensor_of<float>({1.0001F, 2, NAN, INFINITY}), wanted));
  EXPECT_FALSE(agree(tensor_of<float>({1.1F, 2, NAN, INFINITY}), wanted));
  EXPECT_FALSE(agree(tensor_of<float>({1, NAN, NAN, INFINITY}), wanted));
  EXPECT_FALSE(agree(tensor_of<float>({1, 2, NAN, -INFINITY}), wanted));
  EXPECT_FALSE(agree(tensor_of<float>({1e-9F}), tensor_of<float>({0})));
  EXPECT_FALSE(agree(tensor_of<int>({1'000'001}), tensor_of<int>({1'000'000})));
}

TEST(Comparison, ALargeTensorDoesNotHideOneWrongElement) {
  std::vector<float> values(1'000'000, 1);
  const Tensor wanted = tensor_of(values);
  values[777] = 1.01F;
  EXPECT_TRUE(agree(tensor_of(values), wanted));
  values[777] = 2;
  EXPECT_DOUBLE_EQ(relative_error(tensor_of(values), wanted), 0.05);
}

TEST(Comparison, MaskedElementsDoNotHideWrongOnes) {
  const Tensor wanted = tensor_of<float>({1, -1e9F, 2});
  EXPECT_TRUE(agree(tensor_of<float>({1.0001F, -1e9F, 2}), wanted));
  EXPECT_FALSE(agree(tensor_of<float>({2, -1e9F, 1}), wanted));
}

TEST(Comparison, TheTestsNoticeAMissingOutput) {
  const Output first{"a", floats({2})};
  const Outputs both(std::vector{first, Output{"b", floats({2})}});
  EXPECT_TRUE(same(both, both));
  EXPECT_FALSE(same(Outputs(std::vector{first}), both));
}

TEST(Text, NamesCannotDriveATerminalOrBreakJson) {
  EXPECT_EQ(printable("größer 大\x1b[2J\xff\xc2\x9b"), "größer 大\\x1b[2J\\xff\\xc2\\x9b");
  Report report;
  report.fallbacks.push_back({"a\n\"b\xff", "why"});
  EXPECT_NE(report.text().find("a\\x0a\"b\\xff: why\n"), std::string::npos);
  EXPECT_NE(report.json().find(R"("subject":"a\n\"b)"), std::string::npos);
}

TEST(FairSemaphore, AWaiterThatGivesUpLetsThoseBehindItIn) {
  FairSemaphore semaphore(2);
  const FairSemaphore::Permit inside(semaphore, 1, {});
  std::future<void> behind;
  const std::function<bool()> give_up = [&] {
    if (behind.valid()) return true;
    behind =
        std::async(std::launch::async, [&] { const FairSemaphore::Permit turn(semaphore, 1, {}); });
    return false;
  };
  EXPECT_TRUE(fails(ErrorCode::cancelled, {}, [&] {
    const FairSemaphore::Permit all(semaphore, 2, {.interrupted = &give_up});
  }));
  behind.get();
}

TEST(Comparison, ReducedPrecisionLoosensOnlyTheLimitsOfFloats) {
  const Tolerance tf32 = Tolerance::for_precision("tf32");
  EXPECT_FALSE(
      Tolerance::for_precision("fp32").accepts(tensor_of<float>({1.005F}), tensor_of<float>({1})));
  EXPECT_TRUE(tf32.accepts(tensor_of<float>({1.005F}), tensor_of<float>({1})));
  EXPECT_FALSE(tf32.accepts(tensor_of<float>({1.02F}), tensor_of<float>({1})));
  EXPECT_FALSE(tf32.accepts(tensor_of<int>({1001}), tensor_of<int>({1000})));
}

TEST(Comparison, ARangeSeesOnlyItsOwnElements) {
  const Tensor got = tensor_of<float>({9, 1, 9, 2, 9});
  const Tensor wanted = tensor_of<float>({1, 5, 2});
  EXPECT_EQ(relative_error(got.view(), wanted.view(), {1, 0, 2, 2}), 0);
  EXPECT_GT(relative_error(got.view(), wanted.view(), {1, 0, 2, 1}), 0.5);
}

TEST(GeneratedInputs, FollowTheirPolicy) {
  const auto integers = [](const std::string& name, const InputPolicy& policy) {
    const Tensor tensor = generate_input(name, DType::int64, {50, 2}, 1, policy);
    return std::vector(tensor.values<std::int64_t>().begin(), tensor.values<std::int64_t>().end());
  };
  const InputPolicy policy{.max_integer = 9, .unbounded = {"pixels"}, .realistic_masks = true};
  EXPECT_EQ(std::ranges::max(integers("ids", policy)), 9);
  EXPECT_GT(std::ranges::max(integers("pixels", policy)), 255);
  const auto mask = integers("attention_mask", policy);
  EXPECT_EQ(std::set(mask.begin(), mask.end()), (std::set<std::int64_t>{0, 1}));
  for (std::size_t at = 0; at < mask.size(); at += 2) EXPECT_EQ(mask[at], 1);
  EXPECT_EQ(integers("ids", {.min_integer = 1}), std::vector<std::int64_t>(100, 1));
  const Tensor words = generate_input("words", DType::string, {2}, 0, {.distinct_strings = true});
  EXPECT_NE(words.values<std::string>()[0], words.values<std::string>()[1]);
}

TEST(Benchmark, RotatesTheOrderOfCasesAndLeavesOutTheWarmUp) {
  std::string order;
  const auto marking = [&order](char letter) {
    return BenchCase{.drive = [&order, letter](ThreadSamples& timed) {
      order += letter;
      timed.add(Clock::now());
      timed.check(letter == 'a' || timed.round() >= 0);
    }};
  };
  const auto results =
      benchmark_interleaved({marking('a'), marking('b')}, {.warm_up_rounds = 2, .rounds = 3});
  EXPECT_EQ(order, "aabbabbaab");
  EXPECT_EQ(results[0].calls, 3U);
  EXPECT_EQ(results[0].round_seconds.size(), 3U);
  EXPECT_TRUE(results[0].correct);
  EXPECT_FALSE(results[1].correct);
}

TEST(Benchmark, CatchesAnAnswerThatIsStaleOnlyNowAndThen) {
  std::vector<Sample> samples;
  for (int index = 0; index < 30; ++index) {
    const Tensor x = floats({1000});
    samples.push_back({{{"x", x}}, Outputs({{"y", x}})});
  }
  const auto echo = [](const Inputs& inputs) { return Outputs({{"y", inputs[0].value()}}); };
  int calls = 0;
  const auto stale = [&](const Inputs& inputs) {
    return echo(++calls == 5 ? samples[3].inputs : inputs);
  };
  const auto timings =
      benchmark_calls({{"right", echo, samples}, {"stale", stale, samples}}, {.each_once = true});
  EXPECT_EQ(timings[0].calls, 30U);
  EXPECT_TRUE(timings[0].correct);
  EXPECT_FALSE(timings[1].correct);
}

}  // namespace
}  // namespace ortlane::testing
