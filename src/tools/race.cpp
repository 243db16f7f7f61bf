#include "tools/race.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <deque>

#include "core/compare.h"
#include "core/dtypes.h"
#include "core/request.h"

namespace ortlane {
namespace {

constexpr std::size_t kRounds = 10;
constexpr std::size_t kProbes = 128;

/// Compares a spread of elements, which is quick enough to do on every call without becoming
/// what is timed. A few values vary more than a whole tensor, hence the wider tolerance.
bool agrees_where_probed(const Value& got, const Value& wanted) {
  if (got.kind() != Value::Kind::tensor || wanted.kind() != Value::Kind::tensor) {
    return agree(got, wanted);
  }
  const Tensor& a = got.tensor();
  const Tensor& b = wanted.tensor();
  if (a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
  double distance = 0;
  double length = 0;
  const bool floats = visit_float(a.dtype(), [&]<class T>(std::type_identity<T>) {
    const auto ours = a.values<T>();
    const auto theirs = b.values<T>();
    for (std::size_t at = 0; at < ours.size(); at += ours.size() / kProbes + 1) {
      distance += std::pow(widen(ours[at]) - widen(theirs[at]), 2);
      length += std::pow(widen(theirs[at]), 2);
    }
  });
  const bool close = floats && std::sqrt(distance) <= 10 * tolerance(a.dtype()) * std::sqrt(length);
  return close || agree(got, wanted);
}

/// A contender, and its place among its samples.
class Racer {
 public:
  Racer(const Contender& contender, int callers)
      : contender_(contender), tally_(contender.name, callers) {}

  Tally& tally() { return tally_; }

  /// Calls until `time` has passed, at least once from each caller, or until sample `end`.
  void round(std::chrono::duration<double> time, std::size_t end = SIZE_MAX) {
    tally_.round(time, [&](Laps& laps) { call_until(laps, end); });
    next_ = std::min(next_.load(), end);
  }

 private:
  template <class Agree>
  bool is_right(const Outputs& got, const Sample& sample, const Agree& same) const {
    const auto passes = [&](const Value& value, const Value& wanted) {
      return same(value, wanted) || relative_error(value, wanted) <= contender_.allowed_error;
    };
    return std::ranges::equal(got, sample.expected, passes, &Output::value, &Output::value);
  }

  void call_until(Laps& laps, std::size_t end) {
    const Sample* sample = nullptr;
    Outputs last;
    do {
      const std::size_t index = next_++;
      if (index >= end) break;
      sample = &contender_.samples[index % contender_.samples.size()];
      const auto start = Clock::now();
      last = contender_.run(sample->inputs);
      laps.add(start);
      laps.check(is_right(last, *sample, agrees_where_probed));
    } while (laps.time_left());
    laps.check(sample == nullptr || is_right(last, *sample, agree));
  }

  const Contender& contender_;
  Tally tally_;
  std::atomic<std::size_t> next_ = 0;
};

}  // namespace

std::vector<Timing> race(const std::vector<Contender>& contenders, const RaceSettings& settings) {
  std::deque<Racer> racers;
  for (const Contender& contender : contenders) {
    Racer& racer = racers.emplace_back(contender, settings.callers);
    if (settings.each_once) continue;
    // By count as well as by time, since first calls can take seconds. Plans are earned here.
    for (int pass = 0; pass < 4; ++pass) racer.round(settings.time / 8);
    racer.tally().forget_times();
  }
  for (std::size_t round = 1; round <= kRounds; ++round) {
    for (std::size_t place = 0; place < racers.size(); ++place) {
      const std::size_t index = (place + round) % racers.size();
      if (settings.each_once) {
        racers[index].round(std::chrono::hours(1),
                            contenders[index].samples.size() * round / kRounds);
      } else {
        racers[index].round(settings.time / kRounds);
      }
    }
  }
  std::vector<Timing> timings;
  timings.reserve(racers.size());
  for (Racer& racer : racers) timings.push_back(racer.tally().timing());
  return timings;
}

}  // namespace ortlane
