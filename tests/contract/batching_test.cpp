// max_batch and pad. With a delay of an hour a batch starts exactly when it is full, so these tests
// decide who shares one.

#include <algorithm>
#include <array>
#include <future>
#include <random>
#include <thread>

#include "support/callers_stream.h"
#include "support/fixture.h"

namespace ortlane::testing {
namespace {

using namespace std::chrono_literals;

class Batching : public Contract {
 protected:
  /// Submits all the calls, and compares each with plain ONNX Runtime.
  static void expect_all_match(const Subject& subject, const std::vector<Inputs>& calls) {
    std::vector<Future> futures;
    futures.reserve(calls.size());
    for (const Inputs& inputs : calls) futures.push_back(subject.model.submit(inputs));
    for (std::size_t call = 0; call < calls.size(); ++call) {
      EXPECT_TRUE(same(futures[call].get(), subject.plain(calls[call]))) << "call " << call;
    }
  }

  static Inputs rows(std::int64_t count) { return {{"x", floats({count, 8})}}; }

  static Inputs text(std::int64_t count, std::int64_t length) {
    const Tensor mask = Tensor::empty(DType::float32, {count, length});
    std::ranges::fill(mask.values<float>(), 1.0F);
    return {{"x", floats({count, length, 4})}, {"mask", mask}};
  }
};
INSTANTIATE_TEST_SUITE_P(, Batching,
                         ::testing::Values(Target::host, Target::simulated, Target::cuda),
                         target_name);

TEST_P(Batching, CallsShareABatchAndEachGetsItsOwnRows) {
  const Subject subject = open("dense", {.max_batch = 8, .max_delay = 1h});
  for (int round = 0; round < 5; ++round) expect_all_match(subject, {rows(1), rows(4), rows(3)});
  const Stats stats = subject.model.stats();
  EXPECT_EQ(stats.requests, 15U);
  EXPECT_EQ(stats.batches, 5U);
  EXPECT_EQ(stats.batched_rows, 40U);
  expect_replays(subject.model);
}

TEST_P(Batching, BlockingCallersShareABatchToo) {
  const Subject subject = open("dense", {.max_batch = 8, .max_delay = 1h});
  on_threads(8, [&](int) {
    for (int call = 0; call < 10; ++call) EXPECT_TRUE(subject.matches(rows(1)));
  });
  EXPECT_EQ(subject.model.stats().batches, 10U);
}

TEST_P(Batching, ALoneCallerRunsAtOnceWithNoPadding) {
  const Subject subject = open("dense", {.max_batch = 64});
  for (int call = 0; call < 5; ++call) EXPECT_TRUE(subject.matches(rows(1)));
  EXPECT_EQ(subject.model.stats().padding_rows, 0U);
  expect_replays(subject.model);
}

TEST_P(Batching, ALoneCallerWaitsNoLongerThanMaxDelayOrItsTimeout) {
  EXPECT_TRUE(open("dense", {.max_batch = 64, .max_delay = 1ms}).matches(rows(1)));
  const Subject subject = open("dense", {.max_batch = 64, .max_delay = 1h});
  const Inputs inputs = rows(1);
  EXPECT_TRUE(same(subject.model.run(inputs, {.timeout = 1s}), subject.plain(inputs)));
}

TEST_P(Batching, AnySizeIsPaddedWithValidRowsOrSplit) {
  const Subject subject = open("lookup", {.max_batch = 16, .buckets = {4, 16}});
  for (const std::int64_t count : {10, 2, 10, 17, 0, 500, 3}) {
    const Inputs inputs{{"ids", integers({count}, 49)}};
    EXPECT_TRUE(subject.matches(inputs)) << count;
    EXPECT_TRUE(same(subject.model.submit(inputs).get(), subject.plain(inputs))) << count;
  }
  const auto buckets = subject.model.report().batching.buckets;
  ASSERT_EQ(buckets.size(), 2U);
  EXPECT_EQ(buckets[0].batches, 2U * 4);
  EXPECT_EQ(buckets[1].batches, 2U * (3 + 31));
}

TEST_P(Batching, AFixedBatchSizeTakesAnyNumberOfRows) {
  const Subject four = open("fixed_4", {.max_batch = 64});
  const Subject one = open("fixed_1", {.max_batch = 64});
  EXPECT_LT(four.model.inputs()[0].shape->front().size, 0);
  const auto part = [](const Tensor& all, std::int64_t first, std::int64_t count) {
    Shape shape = all.shape();
    const std::size_t row = all.size() / std::exchange(shape[0], count);
    return Tensor::copy_of({all.values<float>().data() + first * row, shape});
  };
  const Tensor x = floats({12, 2, 4});
  for (const std::int64_t count : {1, 4, 11}) {
    const Tensor y = four.model.run({{"x", part(x, 0, count)}})["y"];
    ASSERT_EQ(y.shape(), (Shape{count, 8}));
    for (std::int64_t row = 0; row < count; ++row) {
      const Tensor wanted = four.plain({{"x", part(x, row / 4 * 4, 4)}})["y"];
      EXPECT_TRUE(same(part(y, row, 1), part(wanted, row % 4, 1)));
    }
  }
  EXPECT_EQ(four.model.run({{"x", floats({0, 2, 4})}})["y"].shape(), (Shape{0, 8}));
  const Tensor five = floats({5, 8});
  EXPECT_TRUE(same(part(one.model.run({{"x", five}})["y"], 3, 1),
                   one.plain({{"x", part(five, 3, 1)}})["y"]));
}

TEST_P(Batching, RowsMayBeOnAnotherAxis) {
  const Subject subject = open("second_axis", {.max_batch = 8, .buckets = {4}});
  EXPECT_EQ(subject.model.report().batching.axes,
            (std::map<std::string, int>{{"s", 1}, {"x", 0}, {"t", 1}, {"y", 0}}));
  std::vector<Inputs> calls;
  for (const std::int64_t count : {2, 1, 3, 2, 19, 1, 1}) {
    calls.push_back({{"s", floats({2, count, 4})}, {"x", floats({count, 4})}});
    EXPECT_TRUE(subject.matches(calls.back()));
  }
  expect_all_match(subject, calls);
}

TEST_P(Batching, ASlotsRowsFollowTheBatchAxes) {
  const Subject subject = open("second_axis", {.max_batch = 8});
  const Slot slot = subject.model.slot({{"s", {2, 4, 4}}, {"x", {4, 4}}});
  const Inputs inputs{{"s", floats({2, 3, 4})}, {"x", floats({3, 4})}};
  const auto s = inputs[0].tensor().values<float>();
  std::ranges::copy(s.first(12), slot.input("s").values<float>().begin());
  std::ranges::copy(s.last(12), slot.input("s").values<float>().begin() + 16);
  std::ranges::copy(inputs[1].tensor().values<float>(), slot.input("x").values<float>().begin());
  EXPECT_TRUE(same(slot.run(3), subject.plain(inputs)));
  EXPECT_TRUE(same(slot.submit(3).get(), subject.plain(inputs)));
}

TEST_P(Batching, OnlyCallsWithEqualScalarsAndShapesShareABatch) {
  const Subject scaled = open("scaled", {.max_batch = 2, .max_delay = 1h});
  std::vector<Inputs> calls;
  for (const float k : {2.0F, 3.0F, 3.0F, 2.0F})
    calls.push_back({{"x", floats({1, 8})}, {"k", scalar(k)}});
  expect_all_match(scaled, calls);
  EXPECT_EQ(scaled.model.stats().batches, 2U);

  const Subject affine = open("affine", {.max_batch = 2, .max_delay = 1h});
  expect_all_match(affine, {rows(1), {{"x", floats({1, 5})}}, {{"x", floats({1, 5})}}, rows(1)});
}

TEST_P(Batching, RowsThatDependOnEachOtherAreRefusedUnlessAssumed) {
  EXPECT_TRUE(fails(ErrorCode::unsupported, {"mixer", "assume_independent_rows"},
                    [&] { open("softmax_over_rows", {.max_batch = 8}); }));
  const Subject assumed =
      open("softmax_over_rows", {.max_batch = 8, .assume_independent_rows = true});
  EXPECT_TRUE(assumed.matches(rows(8)));
}

TEST_P(Batching, AModelThatCannotBeBatchedMayRunEachCallAlone) {
  const Subject subject =
      open("softmax_over_rows",
           {.max_batch = 4, .max_delay = 1h, .when_unbatchable = WhenUnbatchable::run_alone});
  for (int round = 0; round < 4; ++round) expect_all_match(subject, {rows(2), rows(2), rows(9)});
  const Report report = subject.model.report();
  EXPECT_EQ(report.batching.max_batch, 0);
  EXPECT_EQ(report.lanes, open("softmax_over_rows").model.report().lanes);
  EXPECT_NE(report.text().find("mixer"), std::string::npos);
  expect_replays(subject.model);
}

TEST_P(Batching, ALongStreamOfSubmittedCallsIsAnsweredToItsEnd) {
  const Subject subject = open("dense", uncompiled({.max_batch = 64}));
  std::vector<Inputs> calls(700);
  std::ranges::generate(calls, [] { return rows(1); });
  expect_all_match(subject, calls);
}

TEST_P(Batching, ASlotWritesItsRowsToTheFrontOfALargerBuffer) {
  for (const std::int64_t max_batch : {0, 4}) {
    const Subject subject = open("dense", {.max_batch = max_batch});
    const Slot slot = subject.model.slot({{"x", {8, 8}}});
    for (const std::int64_t count : {3, 3, 3, 3, 1, 8, 0, 5}) {
      const Inputs inputs = rows(count);
      std::ranges::copy(inputs[0].tensor().values<float>(),
                        slot.input("x").values<float>().begin());
      for (const bool submitted : {false, true}) {
        const Tensor y = subject.model.buffer(kFloat, {8, 8});
        std::ranges::fill(y.values<float>(), 7.0F);
        const RunOptions options{.into = {{"y", y}}};
        const Outputs got =
            submitted ? slot.submit(count, options).get() : slot.run(count, options);
        EXPECT_TRUE(same(got, subject.plain(inputs)));
        EXPECT_EQ(got["y"].data(), y.data());
        EXPECT_EQ(std::ranges::count(y.values<float>(), 7.0F), 8 * (8 - count));
      }
    }
    EXPECT_TRUE(fails(ErrorCode::invalid_argument, {"[3,8]", "[2,8]"},
                      [&] { slot.run(3, {.into = {{"y", floats({2, 8})}}}); }));
  }
}

TEST_P(OnGpu, ASlotWritesItsRowsToTheFrontOfADeviceBuffer) {
  CallersStream stream(device());
  const Subject subject = open("dense");
  const Slot slot = subject.model.slot({{"x", {4, 8}}});
  const Tensor x = floats({3, 8});
  std::ranges::copy(x.values<float>(), slot.input("x").values<float>().begin());
  const Tensor y = stream.buffer_like(floats({4, 8}));
  slot.run(3, {.into = {{"y", y}}, .stream = stream.handle()});
  const Tensor landed = stream.read(y);
  stream.synchronize();
  EXPECT_TRUE(same(Tensor::wrap(landed.data(), kFloat, {3, 8}), subject.plain({{"x", x}})["y"]));
}

TEST_P(Batching, StatsCountTheRequestsThatWaitAndRun) {
  const Model model = open("dense", {.max_batch = 3, .max_delay = 1h}).model;
  const auto counts = [&] {
    const Stats stats = model.stats();
    return std::pair<int, int>(stats.waiting_requests, stats.running_requests);
  };
  const Future cancelled = model.submit(rows(2));
  EXPECT_EQ(counts(), std::pair(1, 0));
  cancelled.cancel();
  EXPECT_EQ(counts(), std::pair(0, 0));
  // Its first three rows run at once, and its last waits for the next call.
  const Future large = model.submit(rows(4));
  while (model.stats().batches == 0) std::this_thread::yield();
  EXPECT_EQ(counts(), std::pair(0, 1));
  model.run(rows(2));
  large.get();
  EXPECT_EQ(counts(), std::pair(0, 0));
}

TEST_P(Batching, ABadRequestFailsAlone) {
  if (GetParam() == Target::cuda) GTEST_SKIP() << "CUDA's Gather gives zeros for a bad index.";
  const Subject subject = open("lookup", {.graphs = Graphs::off, .max_batch = 8, .max_delay = 1h});
  for (std::size_t bad = 0; bad < 8; ++bad) {
    std::vector<std::pair<Inputs, Future>> calls;
    for (std::size_t call = 0; call < 8; ++call) {
      const Inputs inputs{
          {"ids", call == bad ? tensor_of<std::int64_t>({999}) : integers({1}, 49)}};
      calls.emplace_back(inputs, subject.model.submit(inputs));
    }
    for (std::size_t call = 0; call < 8; ++call) {
      const auto& [inputs, future] = calls[call];
      if (call == bad) {
        EXPECT_THROW(future.get(), Error);
      } else {
        EXPECT_TRUE(same(future.get(), subject.plain(inputs)));
      }
    }
  }
  EXPECT_EQ(subject.model.stats().failed_requests, 8U);
}

TEST_P(Batching, AWrongBufferFailsAloneAndARightOneIsFilled) {
  const Subject subject = open("dense", {.max_batch = 4, .max_delay = 1h});
  const Inputs inputs = rows(2);
  const Tensor right = floats({2, 8});
  const Future wrong = subject.model.submit(rows(2), {.into = {{"y", floats({3, 8})}}});
  EXPECT_EQ(subject.model.run(inputs, {.into = {{"y", right}}})["y"].data(), right.data());
  EXPECT_TRUE(same(right, subject.plain(inputs)["y"]));
  EXPECT_TRUE(fails(ErrorCode::invalid_argument, {"[2,8]", "[3,8]"}, [&] { wrong.get(); }));
}

TEST_P(Batching, ALargeCallMayWriteOverItsOwnLaterRows) {
  const Subject subject = open("dense", {.max_batch = 2});
  for (const bool submitted : {false, true}) {
    const Tensor memory = floats({600, 8});
    const Inputs inputs{{"x", TensorView(memory.values<float>().first(400 * 8), {400, 8})}};
    const Tensor y = Tensor::wrap(memory.values<float>().last(400 * 8), {400, 8});
    const Outputs wanted = subject.plain(inputs);
    const RunOptions options{.into = {{"y", y}}};
    EXPECT_TRUE(same(submitted ? subject.model.submit(inputs, options).get()
                               : subject.model.run(inputs, options),
                     wanted));
  }
}

TEST_P(Batching, ALargeRowDoesNotReserveAWholeBatch) {
  const Subject subject = open("affine", {.max_batch = 1 << 20});
  const Inputs inputs{{"x", floats({1, 1 << 20})}};
  EXPECT_TRUE(same(subject.model.submit(inputs).get(), subject.plain(inputs)));
  EXPECT_LT(subject.model.stats().pinned_bytes, 512U << 20U);
}

TEST_P(Batching, ARequestThatLeavesTakesItsRowsAlong) {
  const Subject subject = open("lookup", {.max_batch = 4, .max_delay = 1h});
  const Inputs first{{"ids", integers({1}, 49)}};
  const Inputs last{{"ids", integers({1}, 49)}};
  const Inputs bad{{"ids", tensor_of<std::int64_t>({999})}};
  const Future stays = subject.model.submit(first);
  const Future cancelled = subject.model.submit(bad);
  EXPECT_TRUE(cancelled.cancel());
  EXPECT_TRUE(fails(ErrorCode::cancelled, {}, [&] { cancelled.get(); }));
  EXPECT_TRUE(fails(ErrorCode::cancelled, {},
                    [&] { subject.model.run(bad, {.interrupted = [] { return true; }}); }));
  EXPECT_TRUE(subject.matches(last));
  EXPECT_TRUE(same(stays.get(), subject.plain(first)));
  EXPECT_FALSE(stays.cancel());
}

TEST_P(Batching, TheQueuePushesBackAndTimesOut) {
  const Subject subject = open("dense", {.max_queue = 2, .max_batch = 8, .max_delay = 1h});
  const Model& model = subject.model;
  EXPECT_TRUE(fails(ErrorCode::timeout, {}, [&] { model.submit(rows(1), {.timeout = 0s}).get(); }));
  const std::array waiting{model.submit(rows(1)), model.submit(rows(1))};
  EXPECT_TRUE(fails(ErrorCode::queue_full, {},
                    [&] { model.submit(rows(1), {.when_full = WhenFull::fail}); }));
  EXPECT_TRUE(fails(ErrorCode::timeout, {}, [&] { model.run(rows(1), {.timeout = 1ms}); }));
  model.close();
  for (const Future& future : waiting)
    EXPECT_TRUE(fails(ErrorCode::closed, {}, [&] { future.get(); }));
}

TEST_P(Batching, DroppingTheModelFinishesWhatWasSubmitted) {
  std::optional subject = open("dense", {.max_batch = 8, .max_delay = 1h});
  const Inputs inputs = rows(11);
  const Outputs wanted = subject->plain(inputs);
  const Future future = subject->model.submit(inputs);
  subject.reset();
  ASSERT_TRUE(future.done());
  EXPECT_TRUE(same(future.get(), wanted));
}

TEST_P(Batching, ACallbackMayCloseTheModel) {
  const Subject subject = open("dense", {.max_batch = 2, .max_delay = 1h});
  std::promise<void> closed;
  subject.model.submit(rows(1)).on_done([&](const Future&) {
    subject.model.close();
    closed.set_value();
  });
  const Inputs inputs = rows(1);
  EXPECT_TRUE(same(subject.model.submit(inputs).get(), subject.plain(inputs)));
  closed.get_future().wait();
}

TEST_P(Batching, StringsAreBatchedToo) {
  const Subject subject = open("strings", {.max_batch = 3, .max_delay = 1h});
  expect_all_match(subject, {{{"text", tensor_of<std::string>({"", "模型"})}, {"x", floats({2})}},
                             {{"text", tensor_of<std::string>({"c"})}, {"x", floats({1})}}});
}

TEST_P(Batching, WarmUpCoversEveryBucketAndPaddedSize) {
  const Subject subject = open("masked", {.graphs = Graphs::warmed,
                                          .lanes = 2,
                                          .max_batch = 4,
                                          .buckets = {1, 4},
                                          .pad = {{"T", {8, 16}}}});
  subject.model.warm_up(text(2, 11));
  EXPECT_EQ(subject.model.stats().batches, 0U);
  for (const std::int64_t count : {1, 3, 9}) {
    for (const std::int64_t length : {1, 8, 9, 16})
      EXPECT_TRUE(subject.matches(text(count, length)));
  }
  if (!on_gpu()) return;
  EXPECT_EQ(subject.model.stats().plans, 4U);
  EXPECT_EQ(subject.model.stats().eager_runs, 0U);
}

TEST_P(Batching, TextsOfDifferentLengthsShareABatch) {
  const Subject subject =
      open("masked", {.max_batch = 4, .max_delay = 1h, .pad = {{"T", {8, 16}}}});
  expect_all_match(subject, {text(1, 3), text(2, 12), text(2, 8), text(2, 16), text(1, 1)});
  EXPECT_EQ(subject.model.stats().batches, 2U);
}

TEST_P(Batching, PaddingAloneSharesPlansAndLeavesLongerInputsAsTheyAre) {
  const Subject subject = open("masked", {.pad = {{"T", {8}}}});
  for (const std::int64_t length : {3, 4, 5, 6, 8, 9, 0}) {
    EXPECT_TRUE(subject.matches(text(2, length))) << length;
  }
  expect_replays(subject.model);
}

TEST_P(Batching, PaddingTakesTheStatedValueAndIsRefusedWhereItIsNotExact) {
  const Inputs negative{{"x", Tensor::copy_of(TensorView(std::vector{-3.0F, -2.0F}, {1, 2}))}};
  EXPECT_TRUE(
      open("row_max", {.pad = {{"T", {8}}}, .pad_values = {{"x", -1e9}}}).matches(negative));
  Options inexact{.pad = {{"T", {8}}}, .pad_values = {{"x", 5}}};
  EXPECT_TRUE(fails(ErrorCode::unsupported, {"ReduceMax", "assume_exact_padding"},
                    [&] { open("row_max", inexact); }));
  inexact.assume_exact_padding = true;
  EXPECT_EQ(open("row_max", inexact).model.run(negative)["y"].values<float>()[0], 5.0F);
}

TEST_P(OnGpu, ADeviceTensorThatPaddingWouldChangeRunsUnpadded) {
  CallersStream stream(device());
  for (const std::int64_t max_batch : {0, 4}) {
    const Subject subject =
        open("row_max", {.max_batch = max_batch, .pad = {{"T", {8}}}, .pad_values = {{"x", -100}}});
    for (const float top : {-2.0F, -200.0F, -3.0F, -300.0F}) {
      const Tensor x = Tensor::copy_of(TensorView(std::vector{top - 1, top}, {1, 2}));
      stream.dawdle();
      const Outputs got = subject.model.run({{"x", stream.upload(x)}}, {.stream = stream.handle()});
      EXPECT_EQ(got["y"].values<float>()[0], top);
    }
  }
}

TEST_P(Batching, WrongOptionsAreNamed) {
  const auto refused = [&](const std::string& name, const Options& options, std::string_view word) {
    return fails(ErrorCode::invalid_argument, {word}, [&] { open(name, options); });
  };
  EXPECT_TRUE(refused("dense", {.max_batch = -1}, "max_batch"));
  EXPECT_TRUE(refused("dense", {.buckets = {4}}, "without max_batch"));
  EXPECT_TRUE(refused("dense", {.max_batch = 4, .buckets = {8}}, "buckets"));
  EXPECT_TRUE(refused("fixed_4", {.max_batch = 8, .buckets = {2}}, "only batches of 4"));
  EXPECT_TRUE(refused("masked", {.pad = {{"length", {8}}}}, "length"));
}

TEST_P(Batching, MixedTrafficGetsItsOwnAnswers) {
  const Subject subject = open("masked", {.lanes = 2, .max_batch = 8, .pad = {{"T", {4, 8}}}});
  on_threads(8, [&](int thread) {
    std::mt19937 random(thread);
    for (int call = 0; call < 30; ++call) {
      const Inputs inputs = text(1 + (random() % 8 == 0 ? random() % 20 : 0), 1 + random() % 9);
      if (random() % 2 == 0) {
        EXPECT_TRUE(subject.matches(inputs));
      } else if (const Future future = subject.model.submit(inputs);
                 random() % 4 > 0 || !future.cancel()) {
        EXPECT_TRUE(same(future.get(), subject.plain(inputs)));
      }
    }
  });
}

TEST_P(OnGpu, DeviceTensorsAreBatchedAndPaddedInStreamOrder) {
  CallersStream stream(device());
  for (const std::int64_t max_batch : {0, 4}) {
    const Subject subject =
        open("masked",
             {.max_batch = max_batch, .max_delay = max_batch > 0 ? 1h : 0h, .pad = {{"T", {8}}}});
    for (int round = 0; round < 4; ++round) {
      std::vector<std::tuple<Future, Tensor, Outputs>> calls;
      for (const auto& [count, length] : {std::pair{1, 5}, {3, 7}}) {
        const Tensor x = floats({count, length, 4});
        const Tensor mask = floats({count, length});
        const Tensor y = stream.buffer_like(x);
        stream.dawdle();
        const Future future = subject.model.submit(
            {{"x", stream.upload(x)}, {"mask", stream.upload(mask)}},
            {.into = {{"y", y}}, .keep_on_device = true, .stream = stream.handle()});
        calls.emplace_back(future, y, subject.plain({{"x", x}, {"mask", mask}}));
      }
      for (const auto& [future, y, wanted] : calls) {
        EXPECT_FALSE(future.get()["total"].location().on_host());
        EXPECT_TRUE(same(future.get()["total"], wanted["total"]));
        const Tensor landed = stream.read(y);
        stream.synchronize();
        EXPECT_TRUE(same(landed, wanted["y"]));
      }
    }
    EXPECT_EQ(subject.model.stats().bytes_downloaded, 0U);
    expect_replays(subject.model);
  }
}

TEST_P(OnSimulated, ABatchSurvivesAFailureOfEachCopy) {
  const Subject subject = open("dense", {.max_batch = 4, .max_delay = 1h});
  subject.model.warm_up_shapes({{"x", {1, 8}}});
  for (int successes = 0; successes < 2; ++successes) {
    const std::array<Inputs, 2> calls{Inputs{{"x", floats({1, 8})}}, Inputs{{"x", floats({3, 8})}}};
    sim().fail_after(SimDevice::Call::copy, successes);
    const std::array futures{subject.model.submit(calls[0]), subject.model.submit(calls[1])};
    for (const int call : {0, 1})
      EXPECT_TRUE(same(futures.at(call).get(), subject.plain(calls.at(call))));
    EXPECT_TRUE(sim().disarm());
  }
}

}  // namespace
}  // namespace ortlane::testing
