// submit, slots, the queue, and closing.

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>

#include "support/blockade.h"
#include "support/fixture.h"

namespace ortlane::testing {
namespace {

using namespace std::chrono_literals;

class Queue : public Contract {
 protected:
  int workers() const { return on_gpu() ? 2 : 1; }
};
INSTANTIATE_TEST_SUITE_P(, Queue, ::testing::Values(Target::host, Target::simulated, Target::cuda),
                         target_name);

TEST_P(Queue, SubmitReadsItsInputsBeforeItReturns) {
  const Subject subject = open("affine", {.lanes = 1});
  Blockade blockade(subject.model, workers());
  const Tensor buffer = floats({1, 8});
  std::vector<std::pair<Future, Outputs>> calls;
  for (int call = 0; call < 20; ++call) {
    calls.emplace_back(subject.model.submit({{"x", buffer}}), subject.plain({{"x", buffer}}));
    std::ranges::copy(floats({8}).values<float>(), buffer.values<float>().begin());
  }
  EXPECT_FALSE(calls[0].first.wait_for(1ms));
  blockade.lift();
  for (const auto& [future, wanted] : calls) EXPECT_TRUE(same(future.get(), wanted));
  expect_replays(subject.model);
}

TEST_P(Queue, AFullQueuePushesBack) {
  const Subject subject = open("affine", {.lanes = 1, .max_queue = 2, .when_full = WhenFull::fail});
  Blockade blockade(subject.model, workers());
  const Inputs inputs{{"x", floats({1, 8})}};
  const Future first = subject.model.submit(inputs);
  const Future second = subject.model.submit(inputs);
  EXPECT_TRUE(fails(ErrorCode::queue_full, {"max_queue"}, [&] { subject.model.submit(inputs); }));
  EXPECT_TRUE(fails(ErrorCode::queue_full, {}, [&] { subject.model.run(inputs); }));
  EXPECT_TRUE(fails(ErrorCode::timeout, {}, [&] {
    subject.model.submit(inputs, {.timeout = 1ms, .when_full = WhenFull::wait});
  }));
  EXPECT_TRUE(fails(ErrorCode::cancelled, {}, [&] {
    subject.model.run(inputs, {.when_full = WhenFull::wait, .interrupted = [] { return true; }});
  }));

  auto waiting = std::async(std::launch::async, [&] {
    return subject.model.submit(inputs, {.when_full = WhenFull::wait});
  });
  EXPECT_TRUE(second.cancel());  // Which makes room.
  const Future third = waiting.get();
  blockade.lift();
  EXPECT_TRUE(fails(ErrorCode::cancelled, {}, [&] { second.get(); }));
  EXPECT_TRUE(same(first.get(), subject.plain(inputs)));
  EXPECT_TRUE(same(third.get(), subject.plain(inputs)));
  EXPECT_FALSE(first.cancel());
  EXPECT_EQ(subject.model.stats().failed_requests, 5U);
}

TEST_P(Queue, ARequestPastItsTimeoutNeverStarts) {
  const Subject subject = open("affine", {.lanes = 1});
  Blockade blockade(subject.model, workers());
  const auto runs = subject.model.stats().batches;
  const Inputs inputs{{"x", floats({1, 8})}};
  const Future patient = subject.model.submit(inputs, {.timeout = std::chrono::nanoseconds::max()});
  const Future hasty = subject.model.submit(inputs, {.timeout = 0ns});
  blockade.lift();
  EXPECT_TRUE(fails(ErrorCode::timeout, {}, [&] { hasty.get(); }));
  EXPECT_TRUE(same(patient.get(), subject.plain(inputs)));
  EXPECT_EQ(subject.model.stats().batches, runs + 1);
}

TEST_P(Queue, CloseFailsWhatHasNotStarted) {
  const Subject subject = open("affine", {.lanes = 1});
  Blockade blockade(subject.model, workers());
  const Future queued = subject.model.submit({{"x", floats({1, 8})}});
  queued.on_done([&](const Future&) { blockade.lift(); });
  subject.model.close();
  subject.model.close();
  EXPECT_TRUE(fails(ErrorCode::closed, {}, [&] { queued.get(); }));
  EXPECT_TRUE(fails(ErrorCode::closed, {}, [&] { subject.model.run({{"x", floats({1, 8})}}); }));
  EXPECT_TRUE(fails(ErrorCode::closed, {}, [&] { subject.model.trim(); }));
  EXPECT_EQ(subject.model.inputs().size(), 1U);
  EXPECT_GT(subject.model.stats().batches, 0U);
}

TEST_P(Contract, CloseUnderCallersGivesEachAnAnswerOrClosed) {
  const Subject subject = open("affine");
  std::atomic<int> answered = 0;
  on_threads(8, [&](int thread) {
    EXPECT_TRUE(fails(ErrorCode::closed, {}, [&] {
      while (true) {
        const Inputs inputs{{"x", floats({1, 8})}};
        const Outputs results =
            thread % 2 == 0 ? subject.model.run(inputs) : subject.model.submit(inputs).get();
        EXPECT_TRUE(same(results, subject.plain(inputs)));
        if (++answered == 200) subject.model.close();
      }
    }));
  });
  EXPECT_EQ(subject.model.stats().device_bytes, 0U);
}

TEST_P(Contract, ACallbackMayCloseItsModel) {
  const Model model = open("affine").model;
  auto closed = std::make_shared<std::promise<void>>();
  model.submit({{"x", floats({1, 8})}}).on_done([model, closed](const Future&) {
    model.close();
    closed->set_value();
  });
  closed->get_future().get();
  EXPECT_TRUE(fails(ErrorCode::closed, {}, [&] { model.run({{"x", floats({1, 8})}}); }));
}

TEST(Submit, ARequestOutlivesTheLastHandleOnItsModel) {
  const Future future = Model::load(model_file("affine"), {.device = "cpu"})
                            .submit({{"x", zero_tensor(DType::float32, {1, 1})}});
  EXPECT_EQ(future.get()["y"].values<float>()[0], 1);
}

TEST_P(Contract, OneBadRequestFailsAlone) {
  const Subject subject = open("reshape");
  std::vector<std::pair<Inputs, Future>> calls;
  for (int call = 0; call < 24; ++call) {
    const Inputs inputs{{"x", floats({12})},
                        {"shape", tensor_of<std::int64_t>({call % 3 == 1 ? 5 : 3, 4})}};
    calls.emplace_back(inputs, subject.model.submit(inputs));
  }
  for (std::size_t call = 0; call < calls.size(); ++call) {
    const auto& [inputs, future] = calls[call];
    if (call % 3 == 1) {
      EXPECT_THROW(future.get(), Error);
    } else {
      EXPECT_TRUE(same(future.get(), subject.plain(inputs)));
    }
  }
  EXPECT_EQ(subject.model.stats().failed_requests, 8U);
}

TEST_P(Contract, ASlotIsFilledInPlaceAgainAndAgain) {
  const Subject subject = open("affine");
  for (const std::int64_t length : {8, 10'000, 300'000}) {
    const Slot slot = subject.model.slot({{"x", {4, length}}});
    EXPECT_TRUE(same(slot.input("x"), zero_tensor(DType::float32, {4, length})));
    std::vector<std::pair<Outputs, Outputs>> held;
    for (int call = 0; call < 8; ++call) {
      const std::int64_t rows = call % 2 == 0 ? 4 : 3;
      const Tensor x = floats({rows, length});
      std::ranges::copy(x.values<float>(), slot.input("x").values<float>().begin());
      held.emplace_back(call < 6 ? slot.run(rows) : slot.submit(rows).get(),
                        subject.plain({{"x", x}}));
    }
    for (const auto& [ours, wanted] : held) EXPECT_TRUE(same(ours, wanted));
    EXPECT_TRUE(fails(ErrorCode::invalid_argument, {"from 0 to 4"}, [&] { slot.run(5); }));
  }
  expect_replays(subject.model);
}

TEST_P(Contract, ASlotNeedsOnlyTheShapesThatAreOpen) {
  const Model model = open("scalars").model;
  EXPECT_EQ(model.slot({{"x", {6}}}).run(2)["y"].shape(), Shape{2});
  EXPECT_TRUE(
      fails(ErrorCode::invalid_argument, {"\"x\"", "Give its shape"}, [&] { model.slot(); }));
  EXPECT_TRUE(
      fails(ErrorCode::invalid_argument, {"1 dimensions"}, [&] { model.slot({{"x", {2, 2}}}); }));
}

}  // namespace
}  // namespace ortlane::testing
