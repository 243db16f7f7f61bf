// What plans for ranges do with tensors where they lie: they append to state in place, and under
// max_batch they serve requests of different sizes in one launch.

#include "support/callers_stream.h"
#include "support/compiling.h"

namespace ortlane::testing {
namespace {

using namespace std::chrono_literals;

/// A sequence of the model "attending", beside the cache that plain ONNX Runtime gives it.
struct Decoding {
  const Subject* subject;
  Sequence sequence;
  Tensor past = Tensor::empty(kFloat, {1, 2, 0, 4});

  explicit Decoding(const Subject& of, std::int64_t length = 0)
      : subject(&of), sequence(of.model.sequence()) {
    if (length > 0) sequence.reset({{"past", past = floats({1, 2, length, 4})}});
  }

  Decoding fork() const {
    Decoding other = *this;
    other.sequence = sequence.fork();
    return other;
  }

  Inputs next() const {
    return {{"x", floats({1, 2, 1, 4})}, {"mask", floats({1, past.shape()[2] + 1})}};
  }

  AssertionResult accept(Inputs inputs, const Tensor& y) {
    inputs.emplace_back("past", past);
    const Outputs wanted = subject->plain(inputs);
    past = wanted["present"];
    return same(y, wanted["y"]);
  }

  AssertionResult step() {
    const Inputs inputs = next();
    return accept(inputs, sequence.run(inputs)["y"]);
  }

  AssertionResult has_its_cache() const {
    return same(sequence.state().at(0).value().tensor(), past);
  }
};

/// Submits a step of each, and then checks them all.
void step_together(std::vector<Decoding>& all) {
  std::vector<Inputs> inputs;
  std::vector<Future> futures;
  inputs.reserve(all.size());
  futures.reserve(all.size());
  for (const Decoding& each : all) inputs.push_back(each.next());
  for (std::size_t at = 0; at < all.size(); ++at)
    futures.push_back(all[at].sequence.submit(inputs[at]));
  for (std::size_t at = 0; at < all.size(); ++at)
    EXPECT_TRUE(all[at].accept(inputs[at], futures[at].get()["y"])) << at;
}

class SharedLaunches : public WithCompiler {
 protected:
  /// With a compiled plan for caches of up to 31.
  Subject open_decoder(Options options = {}) const {
    options.state = {{"past", "present"}};
    Subject subject = open_exact("attending", options);
    std::int64_t calls = 0;
    call_until(
        subject.model, [&] { EXPECT_TRUE(decoding_at(subject, 17 + calls++ % 12).step()); },
        [&] { return has_compiled_plan(subject.model, "..32]"); });
    return subject;
  }

  /// It has taken a step, so its state is known to grow.
  static Decoding decoding_at(const Subject& subject, std::int64_t length) {
    Decoding decoding(subject, length - 1);
    EXPECT_TRUE(decoding.step());
    return decoding;
  }

  /// With a compiled plan for four of them, whose batches start only when they are full.
  Subject open_decoder_for_four(Options options = {}) const {
    options.max_batch = 4;
    options.max_delay = 2ms;
    Subject subject = open_decoder(options);
    call_until(
        subject.model,
        [&] {
          std::vector all{decoding_at(subject, 20), decoding_at(subject, 25)};
          step_together(all);
        },
        [&] { return has_compiled_plan(subject.model, "for up to 4 requests"); });
    return subject;
  }
};
INSTANTIATE_TEST_SUITE_P(, SharedLaunches, ::testing::Values(Target::simulated, Target::cuda),
                         target_name);

class SharedLaunchesOnSimulated : public SharedLaunches {};
INSTANTIATE_TEST_SUITE_P(, SharedLaunchesOnSimulated, ::testing::Values(Target::simulated),
                         target_name);

TEST_P(SharedLaunches, AStepAppendsToItsStateInPlace) {
  const Subject subject = open_decoder();
  Decoding decoding = decoding_at(subject, 18);
  EXPECT_TRUE(decoding.step());
  subject.model.trim();
  EXPECT_TRUE(decoding.step());
  const Stats before = subject.model.stats();
  // Sequences that had copied their caches would each hold their own.
  std::vector<Decoding> earlier;
  for (int step = 0; step < 8; ++step) {
    earlier.push_back(decoding.fork());
    EXPECT_TRUE(decoding.step());
  }
  EXPECT_EQ(subject.model.stats().device_bytes, before.device_bytes);
  EXPECT_EQ(subject.model.stats().eager_runs, before.eager_runs);
  EXPECT_TRUE(decoding.has_its_cache());
  for (const Decoding& each : earlier) EXPECT_TRUE(each.has_its_cache());
}

TEST_P(SharedLaunches, ForksGoTheirOwnWaysAndResetGoesBack) {
  const Subject subject = open_decoder();
  Decoding first = decoding_at(subject, 18);
  EXPECT_TRUE(first.step());
  Decoding second = first.fork();
  const Tensor at_fork = second.past;
  // They outgrow their room, and the plan.
  for (int step = 0; step < 20; ++step) {
    EXPECT_TRUE(first.step());
    EXPECT_TRUE(second.step());
  }
  EXPECT_TRUE(first.has_its_cache());
  EXPECT_TRUE(second.has_its_cache());
  second.sequence.reset();
  second.past = at_fork;
  EXPECT_TRUE(second.step());
  const Inputs inputs = second.next();
  const Outputs both = second.sequence.run(inputs, {.outputs = {"y", "present"}});
  EXPECT_TRUE(second.accept(inputs, both["y"]));
  EXPECT_TRUE(same(both["present"], second.past));
}

TEST_P(SharedLaunchesOnSimulated, AFailedStepLeavesTheStateAsItWas) {
  const Subject subject = open_decoder();
  Decoding decoding = decoding_at(subject, 18);
  for (const auto& [call, successes] :
       {std::pair{SimDevice::Call::launch, 0}, {SimDevice::Call::copy, 1}}) {
    EXPECT_TRUE(decoding.step());
    sim().fail_after(call, successes);
    EXPECT_THROW(decoding.sequence.run(decoding.next()), Error);
    EXPECT_TRUE(sim().disarm());
    EXPECT_TRUE(decoding.has_its_cache());
  }
  EXPECT_TRUE(decoding.step());
}

TEST_P(SharedLaunchesOnSimulated, VerifyRepeatsAStepThatWasInPlace) {
  const Subject subject = open_decoder({.verify = 1});
  Decoding decoding = decoding_at(subject, 18);
  for (int step = 0; step < 3; ++step) EXPECT_TRUE(decoding.step());
  EXPECT_FALSE(explains(subject.model, "its plan was retired"));
  sim().compiled_error = 0.5F;
  for (int step = 0; step < 3; ++step) EXPECT_TRUE(decoding.step());
  EXPECT_TRUE(explains(subject.model, "its plan was retired"));
  EXPECT_TRUE(decoding.has_its_cache());
}

TEST_P(SharedLaunches, ACallersOwnCacheIsReadAndWrittenWhereItLies) {
  const Subject subject = open_decoder();
  const std::uint64_t eager_runs = subject.model.stats().eager_runs;
  CallersStream stream(device());
  Inputs inputs{
      {"x", floats({1, 2, 1, 4})}, {"mask", floats({1, 21})}, {"past", floats({1, 2, 20, 4})}};
  const Outputs wanted = subject.plain(inputs);
  const Tensor memory = stream.upload(floats({1000}));
  const auto part = [&](std::size_t first, Shape shape) {
    return Tensor::wrap(static_cast<float*>(memory.data()) + first, kFloat, std::move(shape),
                        memory.location());
  };
  // Apart, at addresses that are not aligned, and overlapping.
  for (const auto& [from, to] : {std::pair(0, 400), {1, 403}, {0, 0}, {100, 4}}) {
    const Tensor past = part(from, {1, 2, 20, 4});
    const Tensor present = part(to, {1, 2, 21, 4});
    stream.write(past, inputs[2].value().tensor());
    const Outputs got =
        subject.model.run({inputs[0], inputs[1], {"past", past}},
                          {.into = {{"present", present}}, .stream = stream.handle()});
    EXPECT_TRUE(same(got["y"], wanted["y"])) << from << ' ' << to;
    const Tensor written = stream.read(present);
    stream.synchronize();
    EXPECT_TRUE(same(written, wanted["present"])) << from << ' ' << to;
  }
  EXPECT_EQ(subject.model.stats().eager_runs, eager_runs);
}

TEST_P(SharedLaunches, TheTrialOfBatchingGivesAMaskTheLengthOfItsCache) {
  const Report report = open_exact("attending", {.max_batch = 4}).model.report();
  EXPECT_TRUE(report.notices.empty())
      << "A trial that cannot run leaves a notice. " << report.text();
}

TEST_P(SharedLaunches, SequencesAtDifferentLengthsShareAStep) {
  const Subject subject = open_decoder_for_four();
  std::vector all{decoding_at(subject, 22), decoding_at(subject, 4), decoding_at(subject, 13)};
  all.push_back(all.front().fork());
  const Stats before = subject.model.stats();
  for (int step = 0; step < 6; ++step) {
    step_together(all);
    if (step == 2) all.erase(all.begin() + 1);
    if (step == 3) all.push_back(all.back().fork());
  }
  const Stats after = subject.model.stats();
  EXPECT_EQ(after.eager_runs, before.eager_runs);
  EXPECT_LT(after.graph_replays - before.graph_replays, after.batched_rows - before.batched_rows);
  EXPECT_EQ(after.padding_rows, before.padding_rows);
  for (const Decoding& each : all) EXPECT_TRUE(each.has_its_cache());
}

TEST_P(SharedLaunches, ABadStepFailsAlone) {
  const Subject subject = open_decoder_for_four();
  std::vector all{decoding_at(subject, 22), decoding_at(subject, 18)};
  const Decoding bad = decoding_at(subject, 20);
  const Future failing =
      bad.sequence.submit({{"x", floats({1, 2, 1, 4})}, {"mask", floats({1, 5})}});
  step_together(all);
  EXPECT_THROW(failing.get(), Error);
  EXPECT_TRUE(bad.has_its_cache());
}

TEST_P(SharedLaunches, RunSequencesTakesOneLaunch) {
  const Subject subject = open_decoder_for_four();
  std::vector all{decoding_at(subject, 22), decoding_at(subject, 22)};
  const std::uint64_t replays = subject.model.stats().graph_replays;
  const Tensor x = floats({2, 2, 1, 4});
  const Tensor mask = floats({2, 23});
  const Tensor y = subject.model.run_sequences(std::array{all[0].sequence, all[1].sequence},
                                               {{"x", x}, {"mask", mask}})["y"];
  EXPECT_EQ(subject.model.stats().graph_replays, replays + 1);
  for (std::size_t row = 0; row < all.size(); ++row) {
    const auto own = [&](const Tensor& whole) {
      Shape shape = whole.shape();
      shape[0] = 1;
      return Tensor::wrap(whole.values<float>().subspan(row * whole.size() / 2, whole.size() / 2),
                          shape);
    };
    EXPECT_TRUE(all[row].accept({{"x", own(x)}, {"mask", own(mask)}}, own(y)));
  }
}

TEST_P(SharedLaunchesOnSimulated, CallsAreStackedAgainIfTheirRangeCannotBeCompiled) {
  const Subject subject = open_exact("tiled", {.max_batch = 2, .max_delay = 1s});
  std::int64_t calls = 0;
  const auto submit_two = [&] {
    const Inputs inputs{{"x", floats({1, 18 + calls++ % 12})}};
    for (const Future& future : {subject.model.submit(inputs), subject.model.submit(inputs)})
      EXPECT_TRUE(same(future.get(), subject.plain(inputs)));
  };
  call_until(subject.model, submit_two,
             [&] { return explains(subject.model, "needs a fixed size"); });
  const std::uint64_t batches = subject.model.stats().batches;
  submit_two();
  EXPECT_EQ(subject.model.stats().batches, batches + 1);
}

TEST_P(SharedLaunchesOnSimulated, ABatchTakesOnlyARangeThatHoldsAllItsCalls) {
  const Subject subject = open_exact("cache", {.max_batch = 2, .max_delay = 2ms});
  const auto inputs = [](std::int64_t added, std::int64_t past) {
    return Inputs{{"x", floats({1, added})}, {"past", floats({1, past})}};
  };
  std::int64_t calls = 0;
  // At first only one size varies.
  while (++calls < 14) EXPECT_TRUE(subject.matches(inputs(9, 17 + calls)));
  const auto submit_two = [&] {
    const std::array both{inputs(3 + calls % 5, 17 + calls % 14), inputs(9, 20)};
    ++calls;
    const std::array futures{subject.model.submit(both[0]), subject.model.submit(both[1])};
    for (const std::size_t at : {0, 1})
      EXPECT_TRUE(same(futures.at(at).get(), subject.plain(both.at(at))));
  };
  call_until(subject.model, submit_two, [&] {
    return has_compiled_plan(subject.model, "x [1,2..16], past [1,2..32], for up to 2");
  });
}

TEST_P(SharedLaunches, TextsOfDifferentLengthsShareABatchWithoutPadding) {
  const Subject subject = open_exact("masked", {.max_batch = 4, .max_delay = 2ms});
  std::int64_t calls = 0;
  const auto submit_four = [&] {
    std::vector<std::pair<Inputs, Future>> texts;
    for (const std::int64_t length :
         {17 + calls++ % 15, 2 + calls % 7, 9 + calls % 5, 20 + calls % 3}) {
      Inputs inputs{{"x", floats({1, length, 4})}, {"mask", floats({1, length})}};
      texts.emplace_back(inputs, subject.model.submit(inputs));
    }
    for (const auto& [inputs, future] : texts)
      EXPECT_TRUE(same(future.get(), subject.plain(inputs)));
  };
  call_until(subject.model, submit_four,
             [&] { return has_compiled_plan(subject.model, "..32], for up to 4"); });
  const Stats before = subject.model.stats();
  for (int round = 0; round < 5; ++round) submit_four();
  const Stats after = subject.model.stats();
  EXPECT_EQ(after.batched_rows, before.batched_rows + 20);
  EXPECT_LT(after.graph_replays + after.eager_runs, before.graph_replays + before.eager_runs + 20);
  EXPECT_EQ(after.padding_rows, before.padding_rows);
  EXPECT_TRUE(subject.matches({{"x", floats({3, 20, 4})}, {"mask", floats({3, 20})}}));
}

}  // namespace
}  // namespace ortlane::testing
