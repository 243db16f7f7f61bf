// What holding a growing batch does to throughput, in a simulation of one submitting thread and a
// device. Time is simulated, so the results are the same on every machine.

#include <gtest/gtest.h>

#include <cmath>
#include <deque>

#include "batching/batch_queue.h"

namespace ortlane::testing {
namespace {

/// Times are in microseconds. The defaults resemble a compiled chess network on an H200.
struct SubmitWorkload {
  std::size_t in_flight = 256;
  int row_cost = 3;     ///< To the submitting thread.
  int wake_cost = 30;   ///< To that thread too, each time that it wakes a worker.
  double slowness = 1;  ///< Scales the device's times.
};

class SubmitSimulation {
 public:
  /// Without `may_hold` the calls count as blocking ones, whose batches are never held.
  SubmitSimulation(SubmitWorkload workload, bool may_hold)
      : workload_(workload), may_hold_(may_hold) {}

  double rows_per_microsecond() {
    const int duration = static_cast<int>(30'000 * std::max(1.0, workload_.slowness / 4));
    for (; now_ < duration; ++now_) {
      if (now_ >= busy_until_) submit();
      start_batches();
      advance_device();
    }
    return static_cast<double>(collected_) / duration;
  }

 private:
  using Queue = BatchQueue<int, std::size_t>;
  static constexpr std::int64_t kMaxRows = 64;
  static constexpr int kWakeUp = 20;

  struct Running {
    std::vector<Queue::Member> members;
    double remaining;  ///< If it ran alone.
    double share;      ///< Of the device.
  };

  static Queue::Time time_at(int microseconds) {
    return Queue::Time(std::chrono::seconds(1) + std::chrono::microseconds(microseconds));
  }
  Queue::Time time() const { return time_at(now_); }

  /// Waits for the oldest call once all are in flight, as the benchmark does.
  void submit() {
    if (done_.size() - collected_ == workload_.in_flight) {
      if (!done_[collected_]) return;
      ++collected_;
    }
    queue_.note_submitting_until(time_at(woke_worker_));
    const auto expected = queue_.next_due();
    queue_.join("", {.caller = done_.size(), .rows = 1, .submitted = may_hold_}, time(), {},
                kMaxRows, [] { return 0; });
    done_.push_back(false);
    busy_until_ = now_;
    if (queue_.next_due() < expected) woke_worker_ = busy_until_ += workload_.wake_cost;
    busy_until_ += workload_.row_cost;
  }

  void start_batches() {
    if (queue_.next_due() > time()) {
      woken_at_.reset();
      return;
    }
    if (!woken_at_) woken_at_ = now_;
    if (now_ < *woken_at_ + kWakeUp) return;
    woken_at_.reset();
    auto members = queue_.start(time()).value().members;
    const auto rows = static_cast<double>(members.size());
    const double alone = 80 + 27 * std::sqrt(rows);
    running_.push_back({std::move(members), alone * workload_.slowness, (20 + 2 * rows) / alone});
  }

  void advance_device() {
    double load = 0;
    for (const Running& batch : running_) load += batch.share;
    for (Running& batch : running_) batch.remaining -= 1 / std::max(load, 1.0);
    std::erase_if(running_, [&](const Running& batch) {
      if (batch.remaining > 0) return false;
      queue_.release_lane();
      for (const auto& member : batch.members) done_[member.caller] = true;
      return true;
    });
  }

  SubmitWorkload workload_;
  bool may_hold_;
  Queue queue_{kMaxRows, {}, 4};
  std::vector<Running> running_;
  std::vector<bool> done_;  ///< For each call so far.
  std::size_t collected_ = 0;
  int now_ = 0;
  int busy_until_ = 0;
  int woke_worker_ = 0;
  std::optional<int> woken_at_;
};

double rate_of(SubmitWorkload workload, bool may_hold) {
  return SubmitSimulation(workload, may_hold).rows_per_microsecond();
}

TEST(BatchPolicy, AStreamOfCallsIsLimitedByItsRowsAndNotByItsBatches) {
  for (const int wake_cost : {15, 30}) {
    for (const double slowness : {0.5, 1.0}) {
      const SubmitWorkload workload{.wake_cost = wake_cost, .slowness = slowness};
      EXPECT_GT(rate_of(workload, true), 0.6 / workload.row_cost) << wake_cost << ' ' << slowness;
    }
  }
  EXPECT_LT(rate_of({}, false), rate_of({}, true) / 4) << "The simulation shows no small batches.";
}

TEST(BatchPolicy, CallersThatWaitForEachAnswerLoseLittle) {
  for (const int wake_cost : {5, 30}) {
    const auto gain = [&](std::size_t in_flight) {
      const SubmitWorkload workload{.in_flight = in_flight, .wake_cost = wake_cost};
      return rate_of(workload, true) / rate_of(workload, false);
    };
    EXPECT_EQ(gain(1), 1);
    for (const std::size_t in_flight : {2, 4, 16, 64})
      EXPECT_GT(gain(in_flight), 0.95) << in_flight;
  }
}

}  // namespace
}  // namespace ortlane::testing
