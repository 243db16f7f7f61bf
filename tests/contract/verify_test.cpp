// The option verify. On the simulated device a graph stalls, and so leaves a stale answer.

#include <algorithm>
#include <array>
#include <cmath>

#include "ortlane/pipeline.h"
#include "support/callers_stream.h"
#include "support/fixture.h"
#include "support/model_writer.h"
#include "verify/verifier.h"

namespace ortlane::testing {
namespace {

using Tally = std::pair<std::uint64_t, std::uint64_t>;

Tally verified_and_differing(const Model& model) {
  const Stats stats = model.stats();
  return {stats.verified_requests, stats.differing_requests};
}

AssertionResult notices(const Model& model, std::string_view words) {
  const std::string text = model.report().text();
  if (text.find(words) != std::string::npos) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "the report is\n" << text;
}

TEST_P(Contract, VerifyTakesItsShareOfEveryShapeAndCountsAsNoRun) {
  const Subject subject = open("dense", {.verify = 0.25});
  std::array<std::uint64_t, 4> by_shape{};
  for (int call = 0; call < 80; ++call) {
    const auto before = subject.model.stats().verified_requests;
    EXPECT_TRUE(subject.matches({{"x", floats({1 + call % 4, 8})}}));
    by_shape.at(call % 4) += subject.model.stats().verified_requests - before;
  }
  for (const auto count : by_shape) EXPECT_NEAR(static_cast<double>(count), 5, 2);
  EXPECT_NEAR(static_cast<double>(subject.model.stats().verified_requests), 20, 1);
  EXPECT_EQ(subject.model.stats().differing_requests, 0U);
  EXPECT_EQ(subject.model.stats().batches, 80U);
  expect_replays(subject.model);
}

TEST_P(Contract, VerifyIsNotMisledByNanOrByABufferThatIsTheInput) {
  for (const std::int64_t max_batch : {0, 4}) {
    const Subject subject = open("affine", {.max_batch = max_batch, .verify = 1});
    for (int call = 0; call < 6; ++call) {
      const Tensor x = floats({1, 8});
      x.values<float>()[call] = call < 3 ? NAN : INFINITY;
      const Outputs wanted = subject.plain({{"x", x}});
      const RunOptions in_place{.into = {{"y", x}}};
      EXPECT_TRUE(same(call % 2 == 0 ? subject.model.run({{"x", x}}, in_place)
                                     : subject.model.submit({{"x", x}}, in_place).get(),
                       wanted));
    }
    EXPECT_EQ(verified_and_differing(subject.model), Tally(6, 0));
  }
}

TEST_P(Contract, VerifyLeavesAModelThatDrawsRandomNumbersAlone) {
  const Model model = open("random", {.verify = 1}).model;
  model.run({{"x", floats({4})}});
  EXPECT_EQ(verified_and_differing(model), Tally(0, 0));
  EXPECT_TRUE(notices(model, "draws random numbers"));
}

TEST_P(Contract, VerifyTakesFixedBatchesConstantsAndValuesThatAreNoTensors) {
  const Model fixed = open("fixed_4", {.max_batch = 4, .verify = 1}).model;
  for (const int rows : {1, 4, 6}) fixed.run({{"x", floats({rows, 2, 4})}});
  EXPECT_EQ(verified_and_differing(fixed), Tally(3, 0));

  const Model scaled = open("scaled", {.constants = {{"k", scalar(3.F)}}, .verify = 1}).model;
  scaled.run({{"x", floats({2, 8})}}, {.outputs = {"twice", "y"}});
  EXPECT_EQ(verified_and_differing(scaled), Tally(1, 0));

  const Model labels = open("zipmap", {.verify = 1}).model;
  labels.run({{"x", floats({2, 2})}});
  EXPECT_EQ(verified_and_differing(labels), Tally(1, 0));
}

TEST_P(Contract, VerifyCatchesPaddingThatChangesTheAnswerAndKeepsThePlan) {
  for (const std::int64_t max_batch : {0, 2}) {
    // Tokens that the mask's padding lets in change the sum.
    const Subject subject = open("masked", {.max_batch = max_batch,
                                            .pad = {{"T", {8}}},
                                            .pad_values = {{"x", 1}, {"mask", 1}},
                                            .assume_exact_padding = true,
                                            .verify = 1});
    for (int call = 0; call < 6; ++call) {
      const Inputs inputs{{"x", floats({1, 5, 4})}, {"mask", floats({1, 5})}};
      EXPECT_TRUE(same(subject.model.submit(inputs).get(), subject.plain(inputs)));
    }
    EXPECT_EQ(verified_and_differing(subject.model), Tally(6, 6));
    EXPECT_TRUE(notices(subject.model, "No plan is at fault"));
    EXPECT_EQ(subject.model.stats().plans, on_gpu() ? 1U : 0U);
  }
}

TEST_P(Contract, VerifyCatchesRowsThatAreNotIndependent) {
  const Subject subject = open("softmax_over_rows", {.max_batch = 2,
                                                     .max_delay = std::chrono::hours(1),
                                                     .assume_independent_rows = true,
                                                     .verify = 1});
  const Inputs one{{"x", floats({1, 8})}};
  const Inputs other{{"x", floats({1, 8})}};
  const Future first = subject.model.submit(one);
  EXPECT_TRUE(subject.matches(other));
  EXPECT_TRUE(same(first.get(), subject.plain(one)));
  EXPECT_EQ(verified_and_differing(subject.model), Tally(2, 2));
}

TEST_P(OnGpu, VerifyReadsDeviceTensorsInTheCallersStream) {
  const Subject subject = open("dense", {.verify = 1});
  CallersStream stream(device());
  for (int call = 0; call < 6; ++call) {
    const Tensor x = floats({1, 8});
    stream.dawdle();
    const Tensor both = stream.upload(x);
    subject.model.run({{"x", both}}, {.into = {{"y", both}}, .stream = stream.handle()});
    const Tensor y = stream.read(both);
    stream.synchronize();
    EXPECT_TRUE(same(y, subject.plain({{"x", x}})["y"]));
  }
  EXPECT_EQ(verified_and_differing(subject.model), Tally(6, 0));
  expect_replays(subject.model);
}

TEST_P(OnSimulated, WithoutVerifyAStaleBufferGoesUnseen) {
  const Subject subject = open("dense", {.lanes = 1});
  sim().stall_graph(0);
  subject.model.warm_up_shapes({{"x", {1, 8}}});
  EXPECT_FALSE(subject.matches({{"x", floats({1, 8})}}));
}

TEST_P(OnSimulated, VerifyCatchesAStaleBufferAndRetiresOnlyThatPlan) {
  enum class Way { run, submit, into, on_device };
  for (const Way way : {Way::run, Way::submit, Way::into, Way::on_device}) {
    const Subject subject = open("dense", {.lanes = 1, .verify = 1});
    const Model& model = subject.model;
    sim().stall_graph(0);
    for (const int rows : {1, 2}) model.warm_up_shapes({{"x", {rows, 8}}});
    for (int call = 0; call < 12; ++call) {
      const Inputs inputs{{"x", floats({1 + call % 2, 8})}};
      RunOptions options{.keep_on_device = way == Way::on_device};
      if (way == Way::into) options.into = {{"y", floats({1 + call % 2, 8})}};
      const Outputs got =
          way == Way::submit ? model.submit(inputs).get() : model.run(inputs, options);
      EXPECT_EQ(got["y"].location().on_host(), way != Way::on_device);
      EXPECT_TRUE(
          same(way == Way::into ? options.into[0].tensor : got["y"], subject.plain(inputs)["y"]));
    }
    EXPECT_EQ(verified_and_differing(model), Tally(12, 1));
    EXPECT_TRUE(notices(model, "x [1,8] differed from plain ONNX Runtime's in output \"y\""));
    EXPECT_TRUE(explains(model, "its plan was retired"));
    ASSERT_EQ(model.report().plans.size(), 1U) << "A retired shape must not earn a plan again.";
    EXPECT_EQ(model.report().plans[0].inputs, "x [2,8]");
  }
}

TEST_P(OnSimulated, VerifyRetiresThePlanOfTheBucketThatRan) {
  const Subject subject = open("masked", {.lanes = 1,
                                          .max_batch = 2,
                                          .max_delay = std::chrono::hours(1),
                                          .pad = {{"T", {8}}},
                                          .verify = 1});
  sim().stall_graph(0);  // The largest bucket is the first.
  subject.model.warm_up_shapes({{"x", {1, 8, 4}}, {"mask", {1, 8}}});
  std::vector<std::pair<Inputs, Future>> calls;
  for (const int tokens : {3, 5}) {
    const Inputs inputs{{"x", floats({1, tokens, 4})}, {"mask", floats({1, tokens})}};
    calls.emplace_back(inputs, subject.model.submit(inputs));
  }
  for (const auto& [inputs, future] : calls) EXPECT_TRUE(same(future.get(), subject.plain(inputs)));
  EXPECT_EQ(verified_and_differing(subject.model), Tally(2, 2));
  ASSERT_EQ(subject.model.report().plans.size(), 1U);
  EXPECT_EQ(subject.model.report().plans[0].inputs, "x [1,8,4], mask [1,8]");
}

TEST_P(Contract, VerifyPutsTheStateOfSequencesRight) {
  const bool stalls = GetParam() == Target::simulated;
  for (const std::int64_t max_batch : {0, 1}) {
    for (const int way : {0, 1, 2}) {
      SCOPED_TRACE(std::to_string(max_batch) + " " + std::to_string(way));
      const Subject subject =
          open("accumulate",
               {.lanes = 1, .max_batch = max_batch, .state = {{"s", "s_out"}}, .verify = 1});
      if (stalls) sim().stall_graph(0);
      const std::array one{subject.model.sequence()};
      Tensor state = zero_tensor(DType::float32, {1, 8});
      for (int step = 0; step < 8; ++step) {
        const Inputs inputs{{"x", floats({1, 8})}};
        const Outputs wanted = subject.plain({inputs[0], {"s", state}});
        state = wanted["s_out"];
        EXPECT_TRUE(same(way == 0   ? one[0].run(inputs)
                         : way == 1 ? one[0].submit(inputs).get()
                                    : subject.model.run_sequences(one, inputs),
                         only(wanted, {"y"})));
      }
      EXPECT_EQ(verified_and_differing(subject.model), Tally(8, stalls ? 1 : 0));
    }
  }
}

TEST_P(Contract, APipelineVerifiesWithTheReferencesOfItsModels) {
  const Subject first = open("plus_one", {.verify = 1});
  const Subject second = open("times_two", {.verify = 1});
  const Pipeline pipeline({first.model, second.model}, {.lanes = 1});
  const bool stalls = GetParam() == Target::simulated;
  if (stalls) sim().stall_graph(0);
  for (int call = 0; call < 8; ++call) {
    const Inputs inputs{{"x", floats({1, 8})}};
    EXPECT_TRUE(same(pipeline.run(inputs), second.plain({{"a", first.plain(inputs)["a"]}})));
  }
  EXPECT_EQ(verified_and_differing(pipeline), Tally(8, stalls ? 1 : 0));

  const std::vector mixed{first.model, open("times_two").model};
  EXPECT_TRUE(notices(Pipeline(mixed), "Model 1 was loaded without verify"));
  EXPECT_TRUE(fails(ErrorCode::invalid_argument, {"Model 1 was loaded without verify"},
                    [&] { const Pipeline refused(mixed, {.verify = 0.5}); }));
}

TEST_P(Contract, TheReferenceCountsAsMemoryAndIsNotThereUnlessAskedFor) {
  constexpr std::size_t kWeightBytes = std::size_t{4} << 20U;
  const std::string bytes =
      model_proto(node("MatMul", {"x", "w"}, "y") + input("x") + output("y") +
                  initializer("w", DType::float32, {1024, 1024}, embedded(floats({1024, 1024}))));
  const auto memory = [&](double share) {
    return load(ModelSource::from_bytes(bytes), {.verify = share}).stats().device_bytes;
  };
  // The simulated device holds only a token of the weights that ONNX Runtime loads itself.
  const bool holds_weights = GetParam() != Target::simulated;
  EXPECT_GE(memory(0.01), memory(0) + (holds_weights ? kWeightBytes : 1));
}

TEST(Verify, TheShareIsFromZeroToOne) {
  for (const double share : {-0.1, 1.5, static_cast<double>(NAN)}) {
    EXPECT_TRUE(fails(ErrorCode::invalid_argument, {"verify must be from 0 to 1"},
                      [&] { Model::load(model_file("dense"), {.verify = share}); }));
  }
}

TEST(Verify, AScoreNearZeroIsHeldToTheUsualSize) {
  Signature signature;
  Port& port = signature.outputs.emplace_back();
  port.name = "score";
  port.dtype = DType::float32;
  const auto score = [](float value) { return std::vector<PortValue>{{0, scalar(value)}}; };
  OutputComparator yardstick(signature, {});
  EXPECT_TRUE(yardstick.difference(score(0.0011F), score(0.001F)));
  for (const float usual : {0.5F, -2.F, 0.F, NAN}) yardstick.learn(score(usual));
  EXPECT_FALSE(yardstick.difference(score(0.0011F), score(0.001F)));
  EXPECT_FALSE(yardstick.difference(score(0.0001F), score(0)));
  for (const float wrong : {0.01F, NAN}) {
    EXPECT_TRUE(yardstick.difference(score(wrong), score(0.001F)));
    EXPECT_TRUE(yardstick.difference(score(wrong), score(0)));
  }
  EXPECT_TRUE(yardstick.difference(score(1.005F), score(1)));
  EXPECT_FALSE(OutputComparator(signature, Tolerance::for_precision("fp16"))
                   .difference(score(1.005F), score(1)));
}

}  // namespace
}  // namespace ortlane::testing
