#pragma once

#include <chrono>
#include <span>
#include <string>
#include <vector>

#include "runtime/baselines.h"
#include "tools/tally.h"

namespace ortlane {

struct Sample {
  Inputs inputs;
  Outputs expected;
};

struct Contender {
  std::string name;
  RunFunction run;
  std::span<const Sample> samples;  ///< Calls take them in turn, so neighbours never repeat.
  double allowed_error = 0;  ///< For a contender that computes below the precision of its ports.
};

struct RaceSettings {
  int callers = 1;
  std::chrono::duration<double> time{1};  ///< For each contender.
  /// Instead of running for `time`: no warm-up, and each sample exactly once.
  bool each_once = false;
};

/// Times the contenders in alternating rounds, so that drift in the machine hits them alike. The
/// first caller is the calling thread. Every answer is checked where sampled, and each round's last
/// ones whole.
std::vector<Timing> race(const std::vector<Contender>& contenders, const RaceSettings& settings);

}  // namespace ortlane
