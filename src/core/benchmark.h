#pragma once

// The timing harness of `ortlane bench`, tuning and bench/suite.

#include <barrier>
#include <chrono>
#include <exception>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "core/non_copyable.h"
#include "core/request.h"

namespace ortlane {

using Seconds = std::chrono::duration<double>;

/// Threads that last from one round to the next. A thread's first call of ONNX Runtime on a GPU
/// takes tens of milliseconds, which must fall in the warm-up.
class ThreadGroup : NonCopyable {
 public:
  explicit ThreadGroup(int size);
  ~ThreadGroup();

  /// Calls `work(index)` on every thread at once, and waits. Thread 0 is the calling thread.
  /// Rethrows the first thread's exception.
  void run(const std::function<void(int index)>& work);

 private:
  void work_as(int index);

  std::barrier<> barrier_;
  const std::function<void(int)>* work_ = nullptr;  ///< Null tells the threads to stop.
  std::vector<std::exception_ptr> failures_;
  std::vector<std::jthread> threads_;
};

/// The calls that one thread makes in one round.
class ThreadSamples {
 public:
  ThreadSamples(int caller, int round, Seconds time)
      : caller_(caller), round_(round), time_(time) {}

  int caller() const { return caller_; }
  /// From 0. Rounds of the warm-up have negative numbers.
  int round() const { return round_; }
  bool time_left() const { return end_ - start_ < time_; }
  /// Records a call that has just returned. A call that began after the round's end is counted but
  /// not timed, since other callers may have stopped by then.
  void add(Clock::time_point began);
  void check(bool correct) { correct_ &= correct; }
  /// Starts the round's time again, after set-up that must not be timed.
  void restart() { start_ = end_ = Clock::now(); }

 private:
  friend class LatencyStats;

  int caller_;
  int round_;
  Seconds time_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point end_ = start_;
  std::vector<double> times_us_;
  std::uint64_t calls_ = 0;
  bool correct_ = true;
};

struct BenchCase {
  std::string name{};
  int callers = 1;
  /// Makes and checks one caller's calls of one round, usually while there is time left.
  std::function<void(ThreadSamples&)> drive{};
  /// Optional hooks, which run untimed on the thread that called `benchmark_interleaved`.
  std::function<void(int round)> before_round{};
  std::function<void(int round)> after_round{};
};

struct BenchSchedule {
  int warm_up_rounds = 0;  ///< Several suit a model whose first calls take seconds.
  Seconds warm_up_round_time{};
  int rounds = 1;
  Seconds round_time{};
  /// Once the rounds have taken `time_limit`, `min_rounds` of them are enough.
  int min_rounds = 1;
  Seconds time_limit = Seconds::max();
};

struct BenchResult {
  std::string name;
  int callers = 0;
  std::uint64_t calls = 0;  ///< The timed ones.
  double median_us = 0;
  double p99_us = 0;
  double calls_per_second = 0;
  bool correct = true;                  ///< No answer failed its check, in the warm-up either.
  std::uint64_t untimed_calls = 0;      ///< Those that began after their round's end.
  std::vector<double> round_seconds{};  ///< Each round's duration, divided by its timed calls.
};

/// Warms up each case, and then times the cases in alternating rounds, so that drift in the
/// machine's speed affects them all alike. Returns a result for each case.
std::vector<BenchResult> benchmark_interleaved(const std::vector<BenchCase>& cases,
                                               const BenchSchedule& schedule);

}  // namespace ortlane
