// Recurrent state. The oracle is plain ONNX Runtime, fed its own last state by hand.

#include <algorithm>
#include <array>

#include "core/errors.h"
#include "support/callers_stream.h"
#include "support/fixture.h"

namespace ortlane::testing {
namespace {

using namespace std::chrono_literals;

/// One sequence, kept by hand.
struct Oracle {
  const Subject* subject;
  Tensor state = zero_tensor(DType::float32, {1, 8});
  std::string input = "s";
  std::string output = "s_out";

  /// The outputs of a step: all but the state, unless they are named.
  Outputs step(Inputs inputs, const std::vector<std::string>& named = {}) {
    inputs.emplace_back(input, state);
    Outputs outputs = subject->plain(inputs);
    state = outputs[output];
    if (!named.empty()) return only(outputs, named);
    std::vector<Output> rest(outputs.begin(), outputs.end());
    std::erase_if(rest, [&](const Output& each) { return each.name == output; });
    return Outputs(std::move(rest));
  }

  AssertionResult agrees_with(const Sequence& sequence) const {
    return same(sequence.state().at(0).value().tensor(), state);
  }
};

Inputs x() { return {{"x", floats({1, 8})}}; }

Tensor row_of(const Tensor& all, std::size_t row) {
  Shape shape = all.shape();
  const std::size_t size = all.size() / std::exchange(shape[0], 1);
  return Tensor::copy_of({all.values<float>().data() + row * size, shape});
}

class Sequences : public Contract {
 protected:
  Subject with_state(const std::string& name, Options options = {}) const {
    if (options.state.empty()) options.state = {{"s", "s_out"}};
    return open(name, options);
  }

  /// State goes by one of two ways, depending on `max_batch`.
  void both_ways(const std::string& name, const std::function<void(const Subject&)>& test,
                 Options options = {}) const {
    for (const std::int64_t max_batch : {0, 4}) {
      SCOPED_TRACE(max_batch);
      options.max_batch = max_batch;
      test(with_state(name, options));
    }
  }
};
INSTANTIATE_TEST_SUITE_P(, Sequences,
                         ::testing::Values(Target::host, Target::simulated, Target::cuda),
                         target_name);

TEST_P(Sequences, OneCallIsOneStepAcrossWarmUpAndCapture) {
  both_ways("only_state", [&](const Subject& subject) {
    const auto ones = [](std::int64_t rows) {
      const Tensor all = Tensor::empty(DType::float32, {rows, 8});
      std::ranges::fill(all.values<float>(), 1.0F);
      return Inputs{{"x", all}};
    };
    const std::vector all{subject.model.sequence(), subject.model.sequence(),
                          subject.model.sequence()};
    for (int step = 1; step <= 12; ++step) {
      if (step == 9) subject.model.warm_up(ones(1));
      EXPECT_EQ((step < 5 ? all[0].run(ones(1)) : subject.model.run_sequences(all, ones(3))).size(),
                0U);
      EXPECT_EQ(all[0].state().at(0).tensor().values<float>()[7], static_cast<float>(step));
    }
    expect_replays(subject.model);
  });
}

TEST_P(Sequences, SequencesKeepApartAndTheirStateStaysOnTheDevice) {
  both_ways("accumulate", [&](const Subject& subject) {
    const std::array sequences{subject.model.sequence(), subject.model.sequence()};
    std::array oracles{Oracle{&subject}, Oracle{&subject}};
    for (int step = 0; step < 10; ++step) {
      if (step == 6) {
        sequences[0].reset();
        oracles[0] = {&subject};
      }
      for (const int which : {0, 1}) {
        const Inputs inputs = x();
        const Outputs got = sequences.at(which).run(inputs);
        EXPECT_EQ(got.size(), 1U);
        EXPECT_TRUE(same(got, oracles.at(which).step(inputs)));
      }
    }
    EXPECT_EQ(subject.model.stats().bytes_downloaded, on_gpu() ? 20U * 32 : 0U);
    EXPECT_EQ(subject.model.stats().batches, 20U);
    expect_replays(subject.model);
  });
}

TEST_P(Sequences, StateIsNeverUpdatedInPlaceNorSharedWithAResult) {
  both_ways("reversing", [&](const Subject& subject) {
    const Sequence sequence = subject.model.sequence();
    Oracle oracle{&subject};
    for (int step = 0; step < 8; ++step) {
      const Inputs inputs = x();
      const Outputs got = sequence.run(inputs, {.outputs = {"s_out"}});
      EXPECT_TRUE(same(got, oracle.step(inputs, {"s_out"})));
      std::ranges::fill(got["s_out"].values<float>(), 99.0F);
    }
  });
}

TEST_P(Sequences, StateCanBeGivenReadRestoredAndForked) {
  both_ways("accumulate", [&](const Subject& subject) {
    const Tensor start = floats({1, 8});
    Oracle oracle{&subject, Tensor::copy_of(start.view())};
    const Oracle at_start = oracle;
    const Sequence sequence = subject.model.sequence({{"s", start}});
    std::ranges::fill(start.values<float>(), 0.0F);
    const auto step = [](const Sequence& which, Oracle& its) {
      const Inputs inputs = x();
      return same(which.run(inputs), its.step(inputs));
    };
    EXPECT_TRUE(step(sequence, oracle));
    const Inputs saved = sequence.state();
    const Sequence fork = sequence.fork();
    const Oracle at_fork = oracle;
    EXPECT_TRUE(step(sequence, oracle));
    EXPECT_TRUE(at_fork.agrees_with(fork));
    EXPECT_TRUE(step(fork, oracle = at_fork));
    EXPECT_TRUE(step(subject.model.sequence(saved), oracle = at_fork));
    sequence.reset(saved);
    EXPECT_TRUE(step(sequence, oracle = at_fork));
    sequence.reset();
    EXPECT_TRUE(step(sequence, oracle = at_start));
  });
}

TEST_P(Sequences, AFailedStepLeavesTheStateUnchanged) {
  if (GetParam() == Target::cuda) GTEST_SKIP() << "CUDA's Gather gives zeros for a bad index.";
  for (const std::int64_t max_batch : {0, 2}) {
    const Subject subject =
        with_state("looked_up", {.graphs = Graphs::off, .max_batch = max_batch});
    const std::vector all{subject.model.sequence(), subject.model.sequence(),
                          subject.model.sequence()};
    Oracle oracle{&subject};
    const Inputs good{{"ids", integers({1}, 49)}};
    const Inputs bad{{"ids", tensor_of<std::int64_t>({999})}};
    const std::array futures{all[0].submit(good), all[0].submit(bad), all[0].submit(good)};
    EXPECT_THROW(futures[1].get(), Error);
    EXPECT_THROW(all[0].run(bad), Error);
    EXPECT_THROW(subject.model.run_sequences(all, {{"ids", tensor_of<std::int64_t>({1, 2, 999})}}),
                 Error);
    oracle.step(good);
    oracle.step(good);
    EXPECT_TRUE(oracle.agrees_with(all[0]));
  }
}

TEST_P(OnSimulated, AFailedCopyOrLaunchLeavesTheStateUnchanged) {
  for (const std::int64_t max_batch : {0, 4}) {
    const Subject subject = open("accumulate", {.max_batch = max_batch, .state = {{"s", "s_out"}}});
    subject.model.warm_up(x());
    const Sequence sequence = subject.model.sequence();
    Oracle oracle{&subject};
    for (const auto& [call, successes] : {std::pair{SimDevice::Call::launch, 0},
                                          {SimDevice::Call::copy, 0},
                                          {SimDevice::Call::copy, 2}}) {
      const Inputs inputs = x();
      EXPECT_TRUE(same(sequence.run(inputs), oracle.step(inputs)));
      sim().fail_after(call, successes);
      EXPECT_THROW(sequence.run(x()), Error);
      EXPECT_TRUE(sim().disarm());
      EXPECT_TRUE(oracle.agrees_with(sequence));
    }
  }
}

TEST_P(Sequences, SubmittedStepsKeepTheirOrderAndOutliveTheHandles) {
  for (const std::int64_t max_batch : {0, 4}) {
    std::vector<std::pair<Future, Outputs>> steps;
    {
      const Subject subject = with_state("accumulate", {.max_batch = max_batch});
      for (int count = 0; count < 6; ++count) {
        const Sequence sequence = subject.model.sequence();
        Oracle oracle{&subject};
        for (int step = 0; step < 20; ++step) {
          const Inputs inputs = x();
          steps.emplace_back(sequence.submit(inputs), oracle.step(inputs));
          std::ranges::fill(inputs[0].value().tensor().values<float>(), 0.0F);
        }
      }
    }
    for (const auto& [future, wanted] : steps) {
      ASSERT_TRUE(future.done());
      EXPECT_TRUE(same(future.get(), wanted));
    }
  }
}

TEST_P(Sequences, StepsOfDifferentSequencesShareABatchAndACancelledOneIsSkipped) {
  const Subject subject = with_state("accumulate", {.max_batch = 2, .max_delay = 1h});
  const std::array sequences{subject.model.sequence(), subject.model.sequence()};
  std::array oracles{Oracle{&subject}, Oracle{&subject}};
  EXPECT_TRUE(sequences[0].submit(x()).cancel());
  std::vector<std::pair<Future, Outputs>> steps;
  for (const int which : {0, 1}) {
    for (int step = 0; step < 5; ++step) {
      const Inputs inputs = x();
      steps.emplace_back(sequences.at(which).submit(inputs), oracles.at(which).step(inputs));
      if (which == 0) {
        EXPECT_TRUE(sequences[0].submit(x()).cancel());
      }
    }
  }
  for (const auto& [future, wanted] : steps) EXPECT_TRUE(same(future.get(), wanted));
  EXPECT_EQ(subject.model.stats().batches, 5U);
}

TEST_P(Sequences, ManyStepInOneCall) {
  both_ways("accumulate", [&](const Subject& subject) {
    std::vector<Sequence> all;
    std::vector<Oracle> oracles;
    for (int step = 0; step < 10; ++step) {
      all.insert(all.begin(), subject.model.sequence());
      oracles.insert(oracles.begin(), {&subject});
      const Tensor rows = floats({std::ssize(all), 8});
      const Tensor y = subject.model.run_sequences(all, {{"x", rows}})["y"];
      for (std::size_t row = 0; row < all.size(); ++row) {
        EXPECT_TRUE(same(row_of(y, row), oracles[row].step({{"x", row_of(rows, row)}})["y"]));
      }
    }
    if (subject.model.report().batching.max_batch > 0) {
      EXPECT_EQ(subject.model.stats().batches, 4U + 2 * 4 + 3 * 2);
    }
  });
}

TEST_P(Sequences, StateMayHaveItsRowsOnAnotherAxis) {
  for (const std::int64_t max_batch : {0, 4}) {
    const Subject subject =
        with_state("second_axis", {.max_batch = max_batch, .state = {{"s", "t"}}});
    const std::vector all{subject.model.sequence(), subject.model.sequence(),
                          subject.model.sequence()};
    Oracle oracle{&subject, zero_tensor(DType::float32, {2, 3, 4}), "s", "t"};
    for (int step = 0; step < 5; ++step) {
      const Inputs inputs{{"x", floats({3, 4})}};
      EXPECT_TRUE(same(subject.model.run_sequences(all, inputs, {.outputs = {"y", "t"}}),
                       oracle.step(inputs, {"y", "t"})));
    }
  }
}

TEST_P(Sequences, ACacheStartsEmptyAndGrowsWithoutPlans) {
  for (const std::int64_t max_batch : {0, 4}) {
    const Subject subject =
        with_state("append", {.max_batch = max_batch, .state = {{"past", "present"}}});
    for (int round = 0; round < 5; ++round) {
      const Sequence sequence = subject.model.sequence();
      Oracle oracle{&subject, floats({1, 2, 0, 4}), "past", "present"};
      const std::uint64_t downloaded = subject.model.stats().bytes_downloaded;
      for (int step = 0; step < 8; ++step) {
        const Inputs inputs{{"new", floats({1, 2, 1, 4})}};
        sequence.run(inputs);
        oracle.step(inputs);
      }
      EXPECT_EQ(subject.model.stats().bytes_downloaded, downloaded);
      EXPECT_TRUE(oracle.agrees_with(sequence));
      const Inputs inputs{{"new", floats({1, 2, 1, 4})}};
      EXPECT_TRUE(same(sequence.run(inputs, {.outputs = {"present"}, .keep_on_device = true}),
                       oracle.step(inputs, {"present"})));
    }
    EXPECT_EQ(subject.model.stats().plans, 0U);
  }
}

TEST_P(Sequences, AMergedDecoderKeepsTheEncodersKeysOnTheDevice) {
  const Subject subject = open("merged_decoder", {.state = {{"past_*", "present_*"}}});
  const Tensor encoded = floats({1, 4096});
  const Sequence sequence = subject.model.sequence({{"encoded", encoded}});
  Tensor own = floats({1, 0});
  Tensor cross = floats({1, 0});
  for (int step = 0; step < 5; ++step) {
    const bool later = step > 0;
    Inputs inputs{{"x", floats({1, 1})}, {"use_cache_branch", TensorView(&later, {1})}};
    const Tensor got = sequence.run(inputs)["y"];
    inputs.insert(inputs.end(), {{"encoded", encoded}, {"past_own", own}, {"past_cross", cross}});
    const Outputs wanted = subject.plain(inputs);
    EXPECT_TRUE(same(got, wanted["y"]));
    own = wanted["present_own"];
    if (!later) cross = wanted["present_cross"];
  }
  if (on_gpu()) {
    EXPECT_LT(subject.model.stats().bytes_uploaded, 2 * encoded.size_bytes());
    EXPECT_LT(subject.model.stats().bytes_downloaded, encoded.size_bytes());
  }
  EXPECT_TRUE(same(sequence.state().at(0).value().tensor(), cross));
}

TEST_P(Sequences, OnlyTheCacheStartsEmptyWhateverTheFirstStepWas) {
  const Options options{.state = {{"past", "present"}, {"s", "s_out"}}};
  for (const std::int64_t first_tokens : {0, 1, 3}) {
    const Subject subject = open("masked_cache", options);
    const auto tokens = [](std::int64_t count) {
      return Inputs{{"x", floats({1, count})}, {"mask", floats({1, count})}};
    };
    // Whether a step of no tokens runs is up to the provider.
    ignore_errors([&] { subject.model.sequence().run(tokens(first_tokens)); });
    Inputs inputs = tokens(2);
    const Outputs got =
        subject.model.sequence().run(inputs, {.outputs = {"y", "present", "s_out"}});
    inputs.emplace_back("past", floats({1, 0}));
    inputs.emplace_back("s", zero_tensor(DType::float32, {1, 1}));
    EXPECT_TRUE(same(got, only(subject.plain(inputs), {"y", "present", "s_out"}))) << first_tokens;
    const std::vector two{subject.model.sequence(), subject.model.sequence()};
    const Inputs rows{{"x", floats({2, 1})}, {"mask", floats({2, 1})}};
    EXPECT_EQ(subject.model.run_sequences(two, rows)["fixed"].shape(), Shape{2});
  }
}

TEST_P(Sequences, PaddingThatWouldStayInTheStateIsRefused) {
  EXPECT_TRUE(fails(ErrorCode::invalid_argument, {"\"past\"", "padding"},
                    [&] { open("cache", {.pad = {{"T", {4}}}, .state = {{"past", "present"}}}); }));
}

TEST_P(Sequences, AFirstShapeMayDifferFromTheRest) {
  const Subject subject = with_state("widening");
  const Sequence sequence = subject.model.sequence();
  EXPECT_TRUE(sequence.state().empty());
  Oracle oracle{&subject, zero_tensor(DType::float32, {1, 1, 1, 1})};
  for (int step = 0; step < 8; ++step) {
    const Inputs inputs{{"x", floats({1, 4, 8, 8})}};
    sequence.run(inputs);
    oracle.step(inputs);
  }
  EXPECT_TRUE(oracle.agrees_with(sequence));
  expect_replays(subject.model);
}

TEST_P(Sequences, AnInputThatIsHeldIsUploadedOnce) {
  both_ways("with_context", [&](const Subject& subject) {
    const Tensor context = floats({1, 8});
    const Sequence sequence = subject.model.sequence({{"context", context}, {"s", context}});
    Oracle oracle{&subject, context};
    for (int step = 0; step < 10; ++step) {
      const Inputs inputs = x();
      EXPECT_TRUE(same(sequence.run(inputs), oracle.step({inputs[0], {"context", context}})));
    }
    const std::uint64_t addresses = subject.model.report().batching.max_batch > 0 ? 3 * 8 : 0;
    EXPECT_EQ(subject.model.stats().bytes_uploaded, on_gpu() ? 2 * 32 + 10 * (32 + addresses) : 0);
    expect_replays(subject.model);
    const Inputs own{{"x", floats({1, 8})}, {"context", floats({1, 8})}};
    EXPECT_TRUE(same(sequence.run(own), oracle.step(own)));
  });
}

TEST_P(Sequences, ClosedSequencesGiveTheirMemoryBack) {
  both_ways(
      "accumulate",
      [&](const Subject& subject) {
        const auto cycle = [&](int count) {
          for (int index = 0; index < count; ++index) {
            const Sequence sequence = subject.model.sequence();
            sequence.run(x());
            EXPECT_EQ(subject.model.stats().sequences, 1U);
            if (index % 2 == 0) sequence.close();
          }
          return subject.model.stats().device_bytes;
        };
        const std::uint64_t settled = cycle(10);
        EXPECT_EQ(cycle(200), settled);
        EXPECT_EQ(subject.model.stats().sequences, 0U);
      },
      uncompiled());
}

TEST_P(Sequences, ThreadsMayStepOverlappingSetsOfSequences) {
  both_ways("only_state", [&](const Subject& subject) {
    const std::vector all{subject.model.sequence(), subject.model.sequence(),
                          subject.model.sequence()};
    const std::vector<float> ones(16, 1.0F);
    on_threads(6, [&](int thread) {
      const std::vector pair{all[thread % 3], all[(thread + 1) % 3]};
      for (int step = 0; step < 10; ++step) {
        pair[0].submit({{"x", TensorView(ones.data(), {1, 8})}});
        subject.model.run_sequences(pair, {{"x", TensorView(ones, {2, 8})}});
      }
    });
    for (const Sequence& one : all) EXPECT_EQ(one.state().at(0).tensor().values<float>()[0], 60.0F);
  });
}

TEST_P(Sequences, RowsThatCannotBeSharedOutAreRefused) {
  const Model batched = with_state("accumulate", {.max_batch = 4}).model;
  EXPECT_TRUE(fails(ErrorCode::invalid_argument, {"needs a row"},
                    [&] { batched.warm_up({{"x", floats({0, 8})}}); }));
  const Model narrow = with_state("narrow_step").model;
  EXPECT_TRUE(fails(ErrorCode::unsupported, {"too narrow"}, [&] {
    narrow.run_sequences(std::vector{narrow.sequence(), narrow.sequence()},
                         {{"x", Tensor::empty(DType::int4, {2, 3})}});
  }));
}

TEST_P(Sequences, MisuseIsNamed) {
  const auto refused = [](std::string_view word, const std::function<void()>& action) {
    return fails(ErrorCode::invalid_argument, {word}, action);
  };
  EXPECT_TRUE(refused("no state", [&] { open("accumulate").model.sequence(); }));
  EXPECT_TRUE(refused("s_next", [&] { open("accumulate", {.state = {{"s", "s_next"}}}); }));
  EXPECT_TRUE(refused("int64", [&] { open("looked_up", {.state = {{"ids", "s_out"}}}); }));
  const Subject subject = with_state("accumulate");
  const Model& model = subject.model;
  const Sequence sequence = model.sequence();
  EXPECT_TRUE(refused("\"x\" is missing", [&] { sequence.run({}); }));
  EXPECT_TRUE(
      refused("reset", [&] { sequence.run({{"x", floats({1, 8})}, {"s", floats({1, 8})}}); }));
  EXPECT_TRUE(refused("Axis 1", [&] { sequence.reset({{"s", floats({1, 9})}}); }));
  EXPECT_TRUE(refused("twice", [&] { model.run_sequences(std::vector{sequence, sequence}, x()); }));
  EXPECT_TRUE(refused("2 sequences",
                      [&] { model.run_sequences(std::vector{sequence, sequence.fork()}, x()); }));
  EXPECT_TRUE(refused("another model",
                      [&] { with_state("accumulate").model.run_sequences({&sequence, 1}, x()); }));
  EXPECT_TRUE(subject.matches({{"x", floats({3, 8})}, {"s", floats({3, 8})}}));

  const Sequence other = model.sequence();
  sequence.close();
  sequence.close();
  EXPECT_TRUE(fails(ErrorCode::closed, {"sequence"}, [&] { sequence.run(x()); }));
  model.close();
  EXPECT_TRUE(fails(ErrorCode::closed, {"model"}, [&] { other.run(x()); }));
}

TEST_P(OnGpu, AStepTakesAndGivesDeviceTensorsInStreamOrder) {
  for (const std::int64_t max_batch : {0, 4}) {
    const Subject subject = open("accumulate", {.max_batch = max_batch, .state = {{"s", "s_out"}}});
    const Sequence sequence = subject.model.sequence();
    Oracle oracle{&subject};
    for (int step = 0; step < 6; ++step) {
      CallersStream stream(device());  // The state outlives it.
      const Tensor values = floats({1, 8});
      stream.dawdle();
      const Inputs inputs{{"x", stream.upload(values)}};
      const RunOptions options{.keep_on_device = true, .stream = stream.handle()};
      const Outputs got = sequence.run(inputs, options);
      EXPECT_FALSE(got["y"].location().on_host());
      EXPECT_TRUE(same(got, oracle.step({{"x", values}})));
    }
  }
}

}  // namespace
}  // namespace ortlane::testing
