#include "core/benchmark.h"

#include <algorithm>
#include <deque>
#include <latch>

namespace ortlane {

ThreadGroup::ThreadGroup(int size) : barrier_(size), failures_(size) {
  try {
    for (int index = 1; index < size; ++index) {
      threads_.emplace_back([this, index] {
        for (barrier_.arrive_and_wait(); work_ != nullptr; barrier_.arrive_and_wait()) {
          work_as(index);
        }
      });
    }
  } catch (const std::exception&) {
    static_cast<void>(barrier_.arrive(size - std::ssize(threads_)));
    throw;
  }
}

ThreadGroup::~ThreadGroup() {
  work_ = nullptr;
  barrier_.arrive_and_wait();
}

void ThreadGroup::work_as(int index) {
  try {
    (*work_)(index);
  } catch (const std::exception&) {
    failures_[index] = std::current_exception();
  }
  barrier_.arrive_and_wait();
}

void ThreadGroup::run(const std::function<void(int)>& work) {
  work_ = &work;
  std::ranges::fill(failures_, nullptr);
  barrier_.arrive_and_wait();
  work_as(0);
  for (const auto& failure : failures_) {
    if (failure) std::rethrow_exception(failure);
  }
}

void ThreadSamples::add(Clock::time_point began) {
  ++calls_;
  if (!time_left() && began - start_ >= time_ && !times_us_.empty()) return;
  end_ = Clock::now();
  times_us_.push_back(std::chrono::duration<double, std::micro>(end_ - began).count());
}

/// Runs the rounds of one case, and gathers the samples of its threads.
class LatencyStats {
 public:
  explicit LatencyStats(const BenchCase& timed)
      : case_(timed), threads_(timed.callers), result_{timed.name, timed.callers} {}

  void run_round(int round, Seconds time) {
    if (case_.before_round) case_.before_round(round);
    std::latch ready(case_.callers);
    std::vector all(case_.callers, ThreadSamples(0, round, time));
    threads_.run([&](int caller) {
      ready.arrive_and_wait();
      ThreadSamples samples(caller, round, time);  // Local, so that threads share no cache line.
      case_.drive(samples);
      all[caller] = std::move(samples);
    });
    if (case_.after_round) case_.after_round(round);
    for (const ThreadSamples& samples : all) result_.correct &= samples.correct_;
    if (round >= 0) record(all);
  }

  BenchResult finish() {
    std::ranges::sort(times_us_);
    result_.calls = times_us_.size();
    result_.median_us = times_us_.at(result_.calls / 2);
    result_.p99_us = times_us_.at(result_.calls * 99 / 100);
    result_.calls_per_second = static_cast<double>(result_.calls) / elapsed_.count();
    return std::move(result_);
  }

 private:
  void record(const std::vector<ThreadSamples>& all) {
    const std::size_t before = times_us_.size();
    for (const ThreadSamples& samples : all) {
      times_us_.insert(times_us_.end(), samples.times_us_.begin(), samples.times_us_.end());
      result_.untimed_calls += samples.calls_ - samples.times_us_.size();
    }
    const Seconds taken = std::ranges::max_element(all, {}, &ThreadSamples::end_)->end_ -
                          std::ranges::min_element(all, {}, &ThreadSamples::start_)->start_;
    elapsed_ += taken;
    const std::size_t timed = std::max<std::size_t>(times_us_.size() - before, 1);
    result_.round_seconds.push_back(taken.count() / static_cast<double>(timed));
  }

  const BenchCase& case_;
  ThreadGroup threads_;
  BenchResult result_;
  std::vector<double> times_us_;
  Seconds elapsed_{};
};

std::vector<BenchResult> benchmark_interleaved(const std::vector<BenchCase>& cases,
                                               const BenchSchedule& schedule) {
  std::deque<LatencyStats> all;
  for (const BenchCase& each : cases) {
    LatencyStats& stats = all.emplace_back(each);
    for (int round = -schedule.warm_up_rounds; round < 0; ++round) {
      stats.run_round(round, schedule.warm_up_round_time);
    }
  }
  const auto start = Clock::now();
  for (int round = 0; round < schedule.rounds; ++round) {
    if (round >= schedule.min_rounds && Clock::now() - start > schedule.time_limit) break;
    for (std::size_t place = 0; place < all.size(); ++place) {
      all[(place + round) % all.size()].run_round(round, schedule.round_time);
    }
  }
  std::vector<BenchResult> results;
  results.reserve(all.size());
  for (LatencyStats& stats : all) results.push_back(stats.finish());
  return results;
}

}  // namespace ortlane
