#include "tools/race.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <deque>
#include <future>
#include <latch>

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

template <class Agree>
bool all_agree(const Outputs& got, const Outputs& wanted, const Agree& same) {
  return std::ranges::equal(got, wanted, same, &Output::value, &Output::value);
}

/// One contender's calls so far.
class Tally {
 public:
  Tally(const Contender& contender, int callers) : contender_(contender), callers_(callers) {}

  /// Calls until `time` has passed, at least once from each caller, or until sample `end`.
  void round(std::chrono::duration<double> time, std::size_t end = SIZE_MAX) {
    std::latch ready(callers_);
    const auto call_all = [&] {
      ready.arrive_and_wait();
      return call_until(Clock::now() + std::chrono::duration_cast<Clock::duration>(time), end);
    };
    std::vector<std::future<Calls>> others;
    for (int caller = 1; caller < callers_; ++caller) {
      others.push_back(std::async(std::launch::async, call_all));
    }
    std::vector<Calls> all{call_all()};
    for (auto& other : others) all.push_back(other.get());
    next_ = std::min(next_.load(), end);
    elapsed_ += std::ranges::max_element(all, {}, &Calls::end)->end -
                std::ranges::min_element(all, {}, &Calls::start)->start;
    for (const Calls& calls : all) {
      times_us_.insert(times_us_.end(), calls.times_us.begin(), calls.times_us.end());
      correct_ &=
          calls.correct && (!calls.sample || all_agree(calls.last, calls.sample->expected, agree));
    }
  }

  void forget_times() {
    times_us_.clear();
    elapsed_ = {};
  }

  Timing timing() {
    std::ranges::sort(times_us_);
    const std::size_t calls = times_us_.size();
    return {contender_.name,
            callers_,
            calls,
            times_us_.at(calls / 2),
            times_us_.at(calls * 99 / 100),
            static_cast<double>(calls) / elapsed_.count(),
            correct_};
  }

 private:
  struct Calls {
    Clock::time_point start = Clock::now();
    Clock::time_point end = start;
    std::vector<double> times_us;
    bool correct = true;
    Outputs last;
    const Sample* sample = nullptr;
  };

  Calls call_until(Clock::time_point deadline, std::size_t end) {
    Calls calls;
    do {
      const std::size_t index = next_++;
      if (index >= end) break;
      calls.sample = &contender_.samples[index % contender_.samples.size()];
      const auto start = Clock::now();
      calls.last = contender_.run(calls.sample->inputs);
      calls.end = Clock::now();
      calls.times_us.push_back(
          std::chrono::duration<double, std::micro>(calls.end - start).count());
      calls.correct &= all_agree(calls.last, calls.sample->expected, agrees_where_probed);
    } while (calls.end < deadline);
    return calls;
  }

  const Contender& contender_;
  int callers_;
  std::atomic<std::size_t> next_ = 0;
  std::vector<double> times_us_;
  std::chrono::duration<double> elapsed_{};
  bool correct_ = true;
};

}  // namespace

std::vector<Timing> race(const std::vector<Contender>& contenders, const RaceSettings& settings) {
  std::deque<Tally> tallies;
  for (const Contender& contender : contenders) {
    Tally& tally = tallies.emplace_back(contender, settings.callers);
    if (settings.each_once) continue;
    // By count as well as by time, since first calls can take seconds. Plans are earned here.
    for (int pass = 0; pass < 4; ++pass) tally.round(settings.time / 8);
    tally.forget_times();
  }
  for (std::size_t round = 1; round <= kRounds; ++round) {
    for (std::size_t place = 0; place < tallies.size(); ++place) {
      const std::size_t index = (place + round) % tallies.size();
      if (settings.each_once) {
        tallies[index].round(std::chrono::hours(1),
                             contenders[index].samples.size() * round / kRounds);
      } else {
        tallies[index].round(settings.time / kRounds);
      }
    }
  }
  std::vector<Timing> timings;
  timings.reserve(tallies.size());
  for (Tally& tally : tallies) timings.push_back(tally.timing());
  return timings;
}

}  // namespace ortlane
