// Stopping calls that wait or run. The model "loop" adds one as often as its input says.

#include <array>
#include <numeric>
#include <stop_token>
#include <thread>

#include "support/c_handles.h"
#include "support/fixture.h"

namespace ortlane::testing {
namespace {

using namespace std::chrono_literals;

constexpr std::int64_t kEndless = INT64_MAX;

Inputs looping(std::int64_t trips, std::int64_t rows = 1) {
  return {{"x", floats({rows, 8})}, {"trips", scalar(trips)}};
}

AssertionResult is_cancelled(const Future& future) {
  return fails(ErrorCode::cancelled, {}, [&] { future.get(); });
}

std::uint64_t requests_started(const Model& model) {
  for (const Histogram& histogram : model.stats().histograms) {
    if (!histogram.name.starts_with("queue")) continue;
    return std::accumulate(histogram.counts.begin(), histogram.counts.end(), std::uint64_t{0});
  }
  return 0;
}

void wait_until_started(const Model& model, std::uint64_t requests) {
  while (requests_started(model) < requests) std::this_thread::sleep_for(1ms);
}

/// Makes a blocking call, stops it once it has started, and expects that it fails.
AssertionResult stops(const Model& model, const std::function<void(const RunOptions&)>& call) {
  std::stop_source source;
  const std::jthread stopper([&, all = requests_started(model) + 1] {
    wait_until_started(model, all);
    source.request_stop();
  });
  return fails(ErrorCode::cancelled, {}, [&] { call({.stop = source.get_token()}); });
}

Options batching(std::int64_t max_batch, std::chrono::nanoseconds max_delay = {}) {
  return {.max_batch = max_batch,
          .max_delay = max_delay,
          .batch_axis = {{"x", 0}, {"y", 0}, {"trips", std::nullopt}},
          .assume_independent_rows = true};
}

class Cancel : public Contract {};
INSTANTIATE_TEST_SUITE_P(, Cancel, ::testing::Values(Target::host, Target::simulated, Target::cuda),
                         target_name);

TEST_P(Cancel, StopsALoopThatNeverEnds) {
  for (const Options& options : {Options(), Options{.verify = 1}, batching(4)}) {
    const Subject subject = open("loop", options);
    for (const std::int64_t rows : {1, 3, 9}) {
      EXPECT_TRUE(stops(subject.model, [&](const RunOptions& stoppable) {
        subject.model.run(looping(kEndless, rows), stoppable);
      }));
      EXPECT_TRUE(stops(subject.model, [&](RunOptions stoppable) {
        stoppable.into = {{"y", floats({rows, 8})}};
        subject.model.submit(looping(kEndless, rows), stoppable).get();
      }));
      EXPECT_TRUE(subject.matches(looping(3, rows)));
    }
    EXPECT_EQ(subject.model.stats().failed_requests, 6U);
  }
}

TEST_P(Cancel, AStoppedTokenLetsNothingStart) {
  const Subject subject = open("affine");
  std::stop_source source;
  const Inputs inputs{{"x", floats({1, 8})}};
  RunOptions options{.stop = source.get_token()};
  for (int call = 0; call < 8; ++call) {
    EXPECT_TRUE(same(subject.model.run(inputs, options), subject.plain(inputs)));
  }
  expect_replays(subject.model);
  source.request_stop();
  EXPECT_TRUE(fails(ErrorCode::cancelled, {}, [&] { subject.model.run(inputs, options); }));
  EXPECT_TRUE(fails(ErrorCode::cancelled, {}, [&] { subject.model.submit(inputs, options); }));
  options.when_full = WhenFull::overflow;
  EXPECT_TRUE(is_cancelled(subject.model.submit(inputs, options)));
  EXPECT_EQ(subject.model.stats().batches, 8U);
}

TEST_P(Cancel, EndsEveryKindOfWaitWhileOthersStillRun) {
  const std::size_t places = on_gpu() ? 2 : 1;
  const Subject subject = open("loop", {.lanes = 1, .max_queue = places + 2});
  std::stop_source running;
  std::vector<Future> endless;
  while (endless.size() < places) {
    endless.push_back(subject.model.submit(looping(kEndless), {.stop = running.get_token()}));
  }
  wait_until_started(subject.model, places);
  const auto stopped_while_waiting = [&] {
    std::stop_source source;
    // It is first called once the call waits.
    const auto stop = [&] {
      source.request_stop();
      return false;
    };
    return fails(ErrorCode::cancelled, {}, [&] {
      subject.model.run(looping(1), {.interrupted = stop, .stop = source.get_token()});
    });
  };
  EXPECT_TRUE(stopped_while_waiting());  // For its turn.

  std::stop_source waiting;
  const Inputs inputs = looping(2);
  const Future spared = subject.model.submit(inputs);
  const Future queued = subject.model.submit(inputs, {.stop = waiting.get_token()});
  EXPECT_TRUE(stopped_while_waiting());  // For room in the queue.
  waiting.request_stop();
  EXPECT_TRUE(queued.done());
  EXPECT_TRUE(is_cancelled(queued));

  EXPECT_FALSE(endless.front().cancel());
  running.request_stop();
  for (const Future& future : endless) EXPECT_TRUE(is_cancelled(future));
  EXPECT_TRUE(same(spared.get(), subject.plain(inputs)));
}

TEST_P(Cancel, ABatchGoesOnUntilAllItsMembersAreStopped) {
  const Subject subject = open("loop", batching(2, 1h));
  std::array<std::stop_source, 4> sources;
  const auto submit = [&](const Inputs& inputs, std::size_t source) {
    return subject.model.submit(inputs, {.stop = sources.at(source).get_token()});
  };
  const Future alone = submit(looping(1), 0);
  sources[0].request_stop();
  EXPECT_TRUE(is_cancelled(alone));

  const Future first = submit(looping(kEndless), 1);
  const Future second = submit(looping(kEndless), 2);
  wait_until_started(subject.model, 2);
  sources[1].request_stop();
  EXPECT_FALSE(second.wait_for(50ms));
  sources[2].request_stop();
  EXPECT_TRUE(is_cancelled(first));
  EXPECT_TRUE(is_cancelled(second));

  const Inputs inputs = looping(20'000);
  const Future stopped = submit(looping(20'000), 3);
  const Future spared = subject.model.submit(inputs);
  wait_until_started(subject.model, 4);
  sources[3].request_stop();
  EXPECT_TRUE(same(spared.get(), subject.plain(inputs)));
}

TEST_P(Cancel, AStoppedStepLeavesTheStateAsItWas) {
  for (Options options : {Options(), Options{.verify = 1}, batching(4)}) {
    options.state = {{"x", "y"}};
    const Subject subject = open("loop", options);
    const Tensor start = floats({1, 8});
    const std::array sequences{subject.model.sequence({{"x", start}})};
    const Sequence& sequence = sequences.front();
    const auto trips = [](std::int64_t count) { return Inputs{{"trips", scalar(count)}}; };
    // A step's first run may be a trial, which no statistic shows.
    const auto stopped_soon = [](const std::function<void(const RunOptions&)>& step) {
      std::stop_source source;
      const std::jthread stopper([&] {
        std::this_thread::sleep_for(30ms);
        source.request_stop();
      });
      return fails(ErrorCode::cancelled, {}, [&] { step({.stop = source.get_token()}); });
    };
    sequence.run(trips(1));
    EXPECT_TRUE(stopped_soon([&](const auto& how) { sequence.run(trips(kEndless), how); }));
    EXPECT_TRUE(stopped_soon(
        [&](const auto& how) { subject.model.run_sequences(sequences, trips(kEndless), how); }));
    EXPECT_TRUE(stopped_soon([&](const auto& how) {
      const Future running = sequence.submit(trips(kEndless), how);
      const Future waiting = sequence.submit(trips(kEndless), how);
      EXPECT_TRUE(is_cancelled(waiting));
      running.get();
    }));
    sequence.run(trips(2));
    EXPECT_TRUE(same(sequence.state().at(0).value().tensor(),
                     subject.plain({{"x", start}, {"trips", scalar<std::int64_t>(3)}})["y"]));
  }
}

TEST_P(Cancel, ReachesTheLaterModelsOfAPipeline) {
  const Pipeline pipeline({open("affine").model, open("loop").model}, {.wires = {{"1.x", "0.y"}}});
  std::stop_source source;
  const Future future = pipeline.submit(looping(kEndless), {.stop = source.get_token()});
  EXPECT_FALSE(future.wait_for(100ms));
  source.request_stop();
  EXPECT_TRUE(is_cancelled(future));
  EXPECT_EQ(pipeline.run(looping(1)).size(), 1U);
}

TEST_P(Cancel, ACTokenMayBeFreedBeforeItsCallEnds) {
  const Subject subject = open("loop");
  const auto model = handle_on(subject.model);
  const Tensor rows = floats({1, 8});
  const Tensor trips = scalar(kEndless);
  const std::array inputs{view_of("x", rows), view_of("trips", trips)};
  auto* token = answer<ortlane_cancel_token*>(ortlane_cancel_token_new);
  auto options = run_options();
  options.cancel = token;
  const auto future =
      make<ortlane_future>(ortlane_model_submit, model.get(), inputs.data(), 2U, &options);
  wait_until_started(subject.model, 1);
  EXPECT_FALSE(answer<bool>(ortlane_cancel_token_cancelled, token));
  check(ortlane_cancel_token_cancel(token));
  EXPECT_TRUE(answer<bool>(ortlane_cancel_token_cancelled, token));
  ortlane_cancel_token_free(token);
  EXPECT_TRUE(refused(ErrorCode::cancelled, {}, ortlane_future_get(future.get(), nullptr)));
  EXPECT_TRUE(
      refused(ErrorCode::invalid_argument, {"token"}, ortlane_cancel_token_cancel(nullptr)));
}

}  // namespace
}  // namespace ortlane::testing
