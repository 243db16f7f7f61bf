#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/request.h"
#include "tools/team.h"

namespace ortlane {

struct Timing {
  std::string name;
  int callers = 0;
  std::uint64_t calls = 0;
  double median_us = 0;
  double p99_us = 0;
  double calls_per_second = 0;
  bool correct = true;  ///< No answer failed its check, in the warm-up either.
};

/// One caller's calls in one round.
class Laps {
 public:
  Laps(int caller, std::chrono::duration<double> time)
      : caller_(caller), deadline_(start_ + std::chrono::duration_cast<Clock::duration>(time)) {}

  int caller() const { return caller_; }
  bool time_left() const { return end_ < deadline_; }
  /// A call has just returned. One that began after the round's end is not timed, since other
  /// callers may have stopped by then.
  void add(Clock::time_point began);
  void check(bool correct) { correct_ &= correct; }

 private:
  friend class Tally;

  int caller_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point end_ = start_;
  Clock::time_point deadline_;
  std::vector<double> times_us_;
  std::uint64_t calls_ = 0;
  bool correct_ = true;
};

/// One contender's calls so far.
class Tally {
 public:
  Tally(std::string name, int callers)
      : name_(std::move(name)), callers_(callers), team_(std::make_shared<Team>(callers)) {}

  /// Starts `drive` for all callers at once. The first is the calling thread.
  void round(std::chrono::duration<double> time, const std::function<void(Laps&)>& drive);
  void forget_times();

  /// Those that were not timed too.
  std::uint64_t calls() const { return calls_; }
  Timing timing();

 private:
  std::string name_;
  int callers_;
  std::shared_ptr<Team> team_;
  std::vector<double> times_us_;
  std::chrono::duration<double> elapsed_{};
  std::uint64_t calls_ = 0;
  bool correct_ = true;
};

}  // namespace ortlane
