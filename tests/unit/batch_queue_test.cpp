// The batcher's decisions, on a clock of the test's own.

#include "batching/batch_queue.h"

#include <gtest/gtest.h>

#include <functional>
#include <map>
#include <random>

#include "batching/batch.h"

namespace ortlane::testing {
namespace {

using namespace std::chrono_literals;
/// Every batch has room for the most rows.
struct Queue : BatchQueue<int, int> {
  Queue(std::int64_t rows, std::chrono::nanoseconds delay, std::size_t lanes)
      : BatchQueue(rows, delay, lanes), capacity(rows) {}
  std::int64_t capacity;
};

constexpr Queue::Time kStart{1h};

Queue::Place add_call(Queue& queue, const std::string& key, int caller, std::int64_t rows,
                      Queue::Time now, std::optional<Queue::Time> deadline = {}) {
  return queue.join(key, {.caller = caller, .rows = rows}, now, deadline, queue.capacity,
                    [] { return 0; });
}

TEST(BatchQueue, ARequestGoesAtOnceOnlyIfALaneIsIdleAndNobodyWaits) {
  Queue queue(8, 0s, 1);
  EXPECT_TRUE(queue.take_lane_for(1));
  EXPECT_FALSE(queue.take_lane_for(1));
  add_call(queue, "a", 1, 1, kStart);
  add_call(queue, "a", 2, 3, kStart);
  EXPECT_FALSE(queue.has_work());
  queue.release_lane();
  EXPECT_FALSE(queue.take_lane_for(1));
  EXPECT_EQ(queue.start(kStart).value().used, 4);
}

TEST(BatchQueue, MaxDelayHoldsABatchUntilItIsDueOrFull) {
  Queue queue(4, 5ms, 2);
  EXPECT_FALSE(queue.take_lane_for(3));
  add_call(queue, "a", 1, 1, kStart);
  add_call(queue, "a", 2, 1, kStart + 4ms);
  EXPECT_EQ(queue.next_due(), kStart + 5ms);
  EXPECT_FALSE(queue.start(kStart + 5ms - 1ns));
  add_call(queue, "b", 3, 4, kStart + 4ms);
  EXPECT_EQ(queue.start(kStart + 4ms).value().key, "b");
  EXPECT_EQ(queue.start(kStart + 5ms).value().members.size(), 2U);
}

TEST(BatchQueue, MaxDelayDoesNotUseUpATimeout) {
  Queue queue(4, 1s, 1);
  add_call(queue, "a", 1, 1, kStart, kStart + 10ms);
  EXPECT_LT(queue.next_due(), kStart + 10ms);
}

Queue::Place submit_call(Queue& queue, const std::string& key, Queue::Time now,
                         std::optional<Queue::Time> deadline = {}) {
  return queue.join(key, {.caller = 0, .rows = 1, .submitted = true}, now, deadline, queue.capacity,
                    [] { return 0; });
}

/// One of its two lanes runs a stream's calls, and one more call waits.
void start_stream(Queue& queue) {
  for (std::size_t call = 0; call < Queue::kCallsInAStream; ++call) submit_call(queue, "a", kStart);
  ASSERT_TRUE(queue.start(kStart)) << "It was held although nothing runs.";
  submit_call(queue, "a", kStart);
  ASSERT_FALSE(queue.start(kStart));
}

TEST(BatchQueue, AGrowingBatchIsHeldUntilAPauseOrItsLimit) {
  Queue queue(1000, 0s, 2);
  start_stream(queue);
  EXPECT_EQ(queue.next_due(), kStart + Queue::kPause);
  for (auto now = kStart; now < kStart + Queue::kLongestHold; now += Queue::kPause / 2) {
    submit_call(queue, "a", now);
    EXPECT_FALSE(queue.start(now));
  }
  EXPECT_EQ(queue.next_due(), kStart + Queue::kLongestHold);
  EXPECT_TRUE(queue.start(kStart + Queue::kLongestHold));
}

TEST(BatchQueue, AHeldBatchStartsOnceItIsFullOrTheDeviceIsIdleOrACallerBlocksOnIt) {
  const std::vector<std::function<void(Queue&)>> events{
      [](Queue& queue) {
        while (submit_call(queue, "a", kStart).batch->used < queue.capacity) {
        }
      },
      [](Queue& queue) { queue.release_lane(); },
      [](Queue& queue) {
        add_call(queue, "a", 1, 1, kStart);
        submit_call(queue, "a", kStart);
      },
      [](Queue& queue) { submit_call(queue, "a", kStart, kStart); }};
  for (const auto& event : events) {
    Queue queue(1000, 0s, 2);
    start_stream(queue);
    event(queue);
    EXPECT_EQ(queue.next_due(), kStart);
    EXPECT_TRUE(queue.start(kStart));
  }
}

TEST(BatchQueue, AHeldBatchDelaysNoOther) {
  Queue queue(1000, 0s, 2);
  start_stream(queue);
  add_call(queue, "b", 1, 1, kStart);
  EXPECT_EQ(queue.next_due(), kStart);
  EXPECT_EQ(queue.start(kStart).value().key, "b");
}

TEST(BatchQueue, APauseEndsAStreamUnlessItWasSpentWakingAWorker) {
  for (const bool waking : {false, true}) {
    Queue queue(1000, 0s, 2);
    start_stream(queue);
    const auto later = kStart + 2 * Queue::kPause;
    if (waking) queue.note_submitting_until(later);
    submit_call(queue, "a", later);
    EXPECT_EQ(queue.start(later).has_value(), !waking);
  }
}

TEST(BatchQueue, AHoldNeverExtendsMaxDelay) {
  Queue queue(1000, 1us, 2);
  ASSERT_TRUE(queue.take_lane_for(1000));
  for (std::size_t call = 0; call < Queue::kCallsInAStream; ++call) submit_call(queue, "a", kStart);
  EXPECT_TRUE(queue.start(kStart + 1us));
}

TEST(BatchQueue, ARareShapeIsNotOvertakenByAStreamOfOthers) {
  Queue queue(4, 0s, 1);
  add_call(queue, "common", 0, 1, kStart);
  add_call(queue, "rare", 1, 1, kStart);
  for (int caller = 2; caller < 100; ++caller) add_call(queue, "common", caller, 1, kStart);
  EXPECT_EQ(queue.start(kStart).value().key, "common");
  EXPECT_EQ(queue.start(kStart).value().key, "rare");
}

TEST(BatchQueue, ACallJoinsTheOldestBatchThatHasRoomForIt) {
  Queue queue(8, 1s, 1);
  for (const std::int64_t rows : {7, 5, 6}) add_call(queue, "a", 0, rows, kStart);
  EXPECT_EQ(add_call(queue, "a", 1, 2, kStart).batch->used, 7);
  EXPECT_EQ(add_call(queue, "a", 2, 2, kStart).batch->number, 2U);
  EXPECT_EQ(add_call(queue, "a", 3, 1, kStart).batch->number, 0U);
}

TEST(BatchQueue, AStepTakesALaneOnlyIfAllAreIdle) {
  Queue queue(32, 0s, 4);
  EXPECT_TRUE(queue.take_lane_for(1, true));
  EXPECT_FALSE(queue.take_lane_for(1, true));
  EXPECT_TRUE(queue.take_lane_for(1));
}

// A search of the whole queue at each step would take many minutes.
TEST(BatchQueue, AVeryLongQueueOfDistinctShapesStartsInOrder) {
  constexpr int kCalls = 100'000;
  Queue queue(4, 1s, 1);
  for (int caller = 0; caller < kCalls; ++caller) {
    add_call(queue, caller % 2 == 0 ? std::to_string(caller) : "common", caller, 3, kStart);
    ASSERT_FALSE(queue.start(kStart));
    ASSERT_EQ(queue.next_due(), kStart + 1s);
  }
  for (int caller = 0; caller < kCalls; ++caller) {
    ASSERT_EQ(queue.start(kStart + 1s).value().members.at(0).caller, caller);
  }
}

/// Random arrivals, withdrawals and completions, checked against what must hold for every batch.
class Traffic {
 public:
  explicit Traffic(unsigned seed)
      : random_(seed),
        max_rows_(1 + pick(16)),
        delay_(std::chrono::microseconds(pick(2) * pick(500))),
        lanes_(1 + pick(4)),
        queue_(max_rows_, delay_, lanes_) {}

  void play() {
    for (int event = 0; event < 400; ++event) {
      now_ += std::chrono::microseconds(pick(50));
      const int kind = pick(10);
      if (kind < 6) arrive(event);
      if (kind == 6) withdraw(pick(event + 1));
      if (kind == 7 && !waiting_.empty()) withdraw_from_place();
      if (kind > 6 && running_ > 0) finish();
      start_what_is_ready();
    }
    for (now_ += delay_; running_ > 0 || queue_.has_work(); start_what_is_ready()) {
      if (running_ > 0) finish();
    }
    EXPECT_TRUE(waiting_.empty()) << "A request was lost.";
  }

 private:
  struct Arrival {
    std::string key;
    Queue::Time time;
    Queue::Place place{};
  };

  int pick(int below) { return static_cast<int>(random_() % below); }

  void arrive(int caller) {
    waiting_[caller] = {std::string(1, static_cast<char>('a' + pick(3))), now_};
    waiting_[caller].place =
        add_call(queue_, waiting_[caller].key, caller, 1 + pick(max_rows_), now_);
  }

  void withdraw(int caller) {
    EXPECT_EQ(queue_.withdraw_if([&](int other) { return other == caller; }).size(),
              waiting_.erase(caller));
  }

  void withdraw_from_place() {
    const auto leaver = std::next(waiting_.begin(), pick(static_cast<int>(waiting_.size())));
    EXPECT_EQ(queue_.withdraw(leaver->second.place).caller, leaver->first);
    waiting_.erase(leaver);
  }

  void finish() {
    --running_;
    queue_.release_lane();
  }

  void start_what_is_ready() {
    while (queue_.has_work()) {
      const auto batch = queue_.start(now_);
      if (!batch) break;
      ++running_;
      check(*batch);
    }
    EXPECT_LE(running_, lanes_);
    for (const auto& [caller, arrival] : waiting_) {
      EXPECT_TRUE(running_ == lanes_ || now_ < arrival.time + delay_) << "It waits beside a lane.";
    }
  }

  void check(const Queue::PendingBatch& batch) {
    EXPECT_FALSE(batch.members.empty());
    std::int64_t free_from = 0;
    for (const auto& member : batch.members) {
      EXPECT_EQ(waiting_.at(member.caller).key, batch.key);
      EXPECT_GE(member.at, free_from) << "Two members share rows.";
      free_from = member.at + member.rows;
      waiting_.erase(member.caller);
    }
    EXPECT_LE(free_from, max_rows_);
  }

  std::mt19937 random_;
  int max_rows_;
  std::chrono::nanoseconds delay_;
  int lanes_;
  Queue queue_;
  Queue::Time now_ = kStart;
  int running_ = 0;
  std::map<int, Arrival> waiting_;
};

TEST(BatchQueue, EveryRequestRunsOnceInItsOwnRowsAndNeverWaitsBesideAnIdleLane) {
  for (unsigned seed = 0; seed < 200 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Traffic(seed).play();
  }
}

TEST(Buckets, AreFineAtTheSmallEndAndHoldEverySize) {
  using Sizes = std::vector<std::int64_t>;
  EXPECT_EQ(Buckets({.max_batch = 64}, 0, true).sizes(),
            (Sizes{1, 2, 4, 6, 8, 12, 16, 24, 32, 48, 64}));
  EXPECT_EQ(Buckets({.max_batch = 20, .buckets = {16, 4, 4}}, 0, true).sizes(), (Sizes{4, 16, 20}));
  EXPECT_EQ(Buckets({.max_batch = 64}, 0, false).size_for(37), 37);
  EXPECT_EQ(Buckets({.max_batch = 64}, 8, true).largest(), 8);
  const Buckets buckets({.max_batch = 1000}, 0, true);
  for (std::int64_t rows = 1; rows <= 1000; ++rows) {
    EXPECT_GE(buckets.size_for(rows), rows);
    EXPECT_LT(buckets.size_for(rows), 1.5 * static_cast<double>(rows));
  }
}

}  // namespace
}  // namespace ortlane::testing
