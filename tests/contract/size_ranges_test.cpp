// One compiled plan for a range of sizes: when it comes, what it serves, and what it leaves alone.

#include "support/callers_stream.h"
#include "support/compiling.h"

namespace ortlane::testing {
namespace {

using MakeInputs = std::function<Inputs(std::int64_t)>;

Inputs tokens_with_mask(std::int64_t count) {
  return {{"x", floats({2, count, 4})}, {"mask", floats({2, count})}};
}

Inputs one_row(std::int64_t length) { return {{"x", floats({1, length})}}; }

/// Calls with each size from `first` to `last`, until a plan with `inputs` in its name is compiled.
void vary_until_compiled(const Subject& subject, const MakeInputs& make, std::int64_t first,
                         std::int64_t last, std::string_view inputs) {
  std::int64_t calls = 0;
  call_until(
      subject.model,
      [&] { EXPECT_TRUE(subject.matches(make(first + calls++ % (last - first + 1)))); },
      [&] { return has_compiled_plan(subject.model, inputs); });
}

class VaryingSizes : public WithCompiler {};
INSTANTIATE_TEST_SUITE_P(, VaryingSizes, ::testing::Values(Target::simulated, Target::cuda),
                         target_name);

class VaryingSizesOnSimulated : public WithCompiler {};
INSTANTIATE_TEST_SUITE_P(, VaryingSizesOnSimulated, ::testing::Values(Target::simulated),
                         target_name);

TEST_P(VaryingSizes, OnePlanServesLengthsThatNeverCame) {
  const Subject subject = open_exact("masked", {.lanes = 2});
  vary_until_compiled(subject, tokens_with_mask, 18, 29, "x [2,2..32,4], mask [2,2..32]");
  on_threads(3, [&](int) {
    for (const std::int64_t count : {32, 17, 2, 31, 9})
      expect_right_replays(subject, std::bind_front(tokens_with_mask, count));
  });
  const std::uint64_t eager_runs = subject.model.stats().eager_runs;
  for (const std::int64_t count : {33, 1}) EXPECT_TRUE(subject.matches(tokens_with_mask(count)));
  EXPECT_TRUE(subject.matches({{"x", floats({3, 20, 4})}, {"mask", floats({3, 20})}}));
  EXPECT_TRUE(subject.matches({{"x", floats({2, 20, 4})}, {"mask", floats({2, 1})}}));
  EXPECT_EQ(subject.model.stats().eager_runs, eager_runs + 4);
  EXPECT_THROW(subject.model.run({{"x", floats({2, 20, 4})}, {"mask", floats({2, 21})}}), Error);
}

TEST_P(VaryingSizes, ALargerPlanServesUntilTheTighterOneIsCompiled) {
  const Subject subject = open_exact("masked");
  vary_until_compiled(subject, tokens_with_mask, 40, 60, "2..64");
  const std::uint64_t eager_runs = subject.model.stats().eager_runs;
  vary_until_compiled(subject, tokens_with_mask, 3, 15, "2..16");
  EXPECT_EQ(subject.model.stats().eager_runs, eager_runs);
}

TEST_P(VaryingSizesOnSimulated, AFrequentShapeIsNotLeftToAMuchLargerRange) {
  const Subject subject = open_exact("masked");
  vary_until_compiled(subject, tokens_with_mask, 40, 60, "2..64");
  vary_until_compiled(subject, tokens_with_mask, 4, 4, "2..16");
}

TEST_P(VaryingSizes, ARangeLeavesOutVariancesOfAFewElements) {
  const Subject subject = open_exact("normalised_over_time");
  const auto inputs = [](std::int64_t length) { return Inputs{{"x", floats({1, 4, length})}}; };
  vary_until_compiled(subject, inputs, 18, 29, "2..32");
  expect_right_replays(subject, std::bind_front(inputs, 8));
  const std::uint64_t eager_runs = subject.model.stats().eager_runs;
  EXPECT_TRUE(subject.matches(inputs(7)));
  EXPECT_EQ(subject.model.stats().eager_runs, eager_runs + 1);
}

TEST_P(VaryingSizes, AScalarOutputStaysAScalar) {
  const Subject subject = open_exact("sum_of_all");
  vary_until_compiled(subject, one_row, 18, 29, "2..32");
  expect_right_replays(subject, std::bind_front(one_row, 31));
}

TEST_P(VaryingSizes, SizesThatTheModelRefusesAreStillRefused) {
  const Subject subject = open_exact("gathered_elements");
  const auto inputs = [](std::int64_t rows, std::int64_t indices) {
    return Inputs{{"x", floats({rows, 4})}, {"i", integers({indices, 4}, 3)}};
  };
  vary_until_compiled(
      subject, [&](std::int64_t rows) { return inputs(rows, rows / 2); }, 4, 15, "2..16");
  expect_right_replays(subject, std::bind_front(inputs, 16, 3));
  EXPECT_THROW(subject.model.run(inputs(3, 7)), Error);
}

TEST_P(VaryingSizes, BuffersAndDeviceTensorsHaveTheRequestsOwnShapes) {
  const Subject subject = open_exact("masked");
  vary_until_compiled(subject, tokens_with_mask, 18, 29, "2..32");
  const std::uint64_t eager_runs = subject.model.stats().eager_runs;
  CallersStream stream(device());
  const Tensor x = floats({2, 30, 4});
  const Tensor mask = floats({2, 30});
  const Outputs wanted = subject.plain({{"x", x}, {"mask", mask}});
  const Outputs kept = subject.model.run({{"x", stream.upload(x)}, {"mask", stream.upload(mask)}},
                                         {.keep_on_device = true, .stream = stream.handle()});
  stream.synchronize();
  EXPECT_TRUE(same(kept, wanted));
  const Tensor y = Tensor::empty(kFloat, {2, 30, 4});
  subject.model.run({{"x", x}, {"mask", mask}}, {.into = {{"y", y}}});
  EXPECT_TRUE(same(y, wanted["y"]));
  EXPECT_TRUE(fails(ErrorCode::invalid_argument, {"y"},
                    [&] { subject.model.run(tokens_with_mask(31), {.into = {{"y", y}}}); }));
  EXPECT_EQ(subject.model.stats().eager_runs, eager_runs);
}

TEST_P(VaryingSizes, TheStepsOfStateThatGrowsReplay) {
  const Subject subject = open_exact("cache", {.state = {{"past", "present"}}});
  const auto generate = [&] {
    const Sequence sequence = subject.model.sequence();
    Tensor past = Tensor::empty(kFloat, {2, 0});
    for (int step = 0; step < 30; ++step) {
      const Inputs inputs{{"x", floats({2, 1})}};
      past = subject.plain({inputs[0], {"past", past}})["present"];
      sequence.run(inputs);
      ASSERT_TRUE(same(sequence.state().at(0).value().tensor(), past));
    }
  };
  call_until(subject.model, generate, [&] { return has_compiled_plan(subject.model, "2..32"); });
  const std::uint64_t eager_runs = subject.model.stats().eager_runs;
  generate();
  EXPECT_EQ(subject.model.stats().eager_runs, eager_runs + 2) << "For the lengths 0 and 1.";
}

TEST_P(VaryingSizes, AMergedDecodersLaterStepsReplay) {
  const Subject subject = open_exact("merged_decoder", {.state = {{"past_*", "present_*"}}});
  const auto generate = [&] {
    const Tensor encoded = floats({1, 40});
    const Sequence sequence = subject.model.sequence({{"encoded", encoded}});
    Tensor own = floats({1, 0});
    Tensor cross = floats({1, 0});
    for (int step = 0; step < 15; ++step) {
      const bool is_later = step > 0;
      Inputs inputs{{"x", floats({1, 1})}, {"use_cache_branch", TensorView(&is_later, {1})}};
      const Tensor got = sequence.run(inputs)["y"];
      inputs.insert(inputs.end(), {{"encoded", encoded}, {"past_own", own}, {"past_cross", cross}});
      const Outputs wanted = subject.plain(inputs);
      ASSERT_TRUE(same(got, wanted["y"]));
      own = wanted["present_own"];
      if (!is_later) cross = wanted["present_cross"];
    }
  };
  call_until(subject.model, generate, [&] { return has_compiled_plan(subject.model, "2..16"); });
  const std::uint64_t eager_runs = subject.model.stats().eager_runs;
  generate();
  EXPECT_EQ(subject.model.stats().eager_runs, eager_runs + 2) << "For the lengths 0 and 1.";
}

TEST_P(VaryingSizes, AMergedDecodersStepsReplayWithEveryTensorOnTheDevice) {
  const Subject subject = open_exact("merged_decoder");
  const auto generate = [&] {
    CallersStream stream(device());
    const Tensor encoded = floats({1, 40});
    Tensor own = floats({1, 0});
    Tensor cross = floats({1, 0});
    for (int step = 0; step < 15; ++step) {
      const bool is_later = step > 0;
      const Inputs inputs{{"x", floats({1, 1})},
                          {"use_cache_branch", TensorView(&is_later, {1})},
                          {"encoded", encoded},
                          {"past_own", own},
                          {"past_cross", cross}};
      const Outputs wanted = subject.plain(inputs);
      Inputs on_device;
      for (const Input& input : inputs)
        on_device.emplace_back(input.name(), stream.upload(Tensor::copy_of(input.tensor())));
      RunOptions options{.stream = stream.handle()};
      for (const Output& output : wanted)
        options.into.push_back({output.name, stream.buffer_like(output.value.tensor())});
      subject.model.run(on_device, options);
      for (const auto& [name, buffer] : options.into) {
        const Tensor got = stream.read(buffer);
        stream.synchronize();
        ASSERT_TRUE(same(got, wanted[name])) << name;
      }
      own = wanted["present_own"];
      if (!is_later) cross = wanted["present_cross"];
    }
  };
  call_until(subject.model, generate, [&] { return has_compiled_plan(subject.model, "2..16"); });
  const std::uint64_t eager_runs = subject.model.stats().eager_runs;
  generate();
  EXPECT_LE(subject.model.stats().eager_runs, eager_runs + 2) << "For the lengths 0 and 1.";
}

TEST_P(VaryingSizes, AFlagThatStartsASequenceStillDecidesItsPlan) {
  const Subject subject = open_exact("if", {.state = {{"x", "y"}}});
  const Sequence sequence = subject.model.sequence({{"x", floats({2, 8})}, {"flag", scalar(true)}});
  call_until(
      subject.model, [&] { sequence.run({}); },
      [&] { return has_compiled_plan(subject.model, "x [2,8]"); });
  const Tensor before = sequence.state().at(0).value().tensor();
  sequence.run({});
  EXPECT_TRUE(same(sequence.state().at(0).value().tensor(),
                   subject.plain({{"x", before}, {"flag", scalar(true)}})["y"]));
}

TEST_P(VaryingSizes, ABranchOnASizeServesOnlyItsSideOfTheCondition) {
  const Subject subject = open_exact("branch_on_length");
  vary_until_compiled(subject, one_row, 21, 31, "2..32");
  expect_right_replays(subject, std::bind_front(one_row, 32));
  const std::uint64_t eager_runs = subject.model.stats().eager_runs;
  for (const std::int64_t length : {20, 17, 5}) EXPECT_TRUE(subject.matches(one_row(length)));
  EXPECT_EQ(subject.model.stats().eager_runs, eager_runs + 3);
}

TEST_P(VaryingSizesOnSimulated, FewShapesAndWarmedUpOnesKeepPlansOfTheirOwn) {
  const Subject subject = open_exact("masked");
  vary_until_compiled(subject, tokens_with_mask, 20, 22, "x [2,22,4]");
  for (const PlanReport& plan : subject.model.report().plans)
    EXPECT_EQ(plan.inputs.find(".."), std::string::npos);
  vary_until_compiled(subject, tokens_with_mask, 23, 32, "2..32");
  subject.model.warm_up(tokens_with_mask(19));
  for (const auto& [count, inputs] : {std::pair(22, "[2,22,4]"), {19, "[2,19,4]"}, {18, "2..32"}}) {
    expect_right_replays(subject, std::bind_front(tokens_with_mask, count));
    EXPECT_NE(latest_plan(subject.model).inputs.find(inputs), std::string::npos);
  }
}

TEST_P(VaryingSizesOnSimulated, AWrongProgramNeverServesAndVerifyRetiresOneThatGoesWrong) {
  const Subject subject = open_exact("masked", {.verify = 1});
  vary_until_compiled(subject, tokens_with_mask, 18, 29, "2..32");
  sim().compiled_error = 0.5F;
  for (int call = 0; call < 4; ++call) EXPECT_TRUE(subject.matches(tokens_with_mask(31)));
  EXPECT_TRUE(explains(subject.model, "its plan was retired"));
  std::int64_t calls = 0;
  call_until(
      subject.model, [&] { EXPECT_TRUE(subject.matches(tokens_with_mask(40 + calls++ % 20))); },
      [&] { return explains(subject.model, "differed from the uncompiled"); });
  EXPECT_FALSE(has_compiled_plan(subject.model, ".."));
}

TEST_P(VaryingSizesOnSimulated, AModelThatNeedsFixedSizesSaysSoAndGetsAPlanForEachShape) {
  const Subject subject = open_exact("tiled");
  vary_until_compiled(subject, one_row, 18, 29, "x [1,20]");
  EXPECT_TRUE(explains(subject.model, "needs a fixed size"));
}

TEST_P(VaryingSizesOnSimulated, MemoryStaysFlatOverManyLengths) {
  const Subject subject = open_exact("masked");
  vary_until_compiled(subject, tokens_with_mask, 3, 16, "2..16");
  const auto bytes_after_a_round = [&] {
    for (int count = 2; count <= 16; ++count) subject.model.run(tokens_with_mask(count));
    return subject.model.stats().device_bytes;
  };
  const std::size_t first = bytes_after_a_round();
  const std::size_t plans = subject.model.stats().plans;
  for (int round = 0; round < 20; ++round) EXPECT_LE(bytes_after_a_round(), first);
  EXPECT_EQ(subject.model.stats().plans, plans);
}

}  // namespace
}  // namespace ortlane::testing
