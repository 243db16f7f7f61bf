#include "tools/tally.h"

#include <algorithm>
#include <latch>

namespace ortlane {

void Laps::add(Clock::time_point began) {
  ++calls_;
  if (!time_left() && began >= deadline_ && !times_us_.empty()) return;
  end_ = Clock::now();
  times_us_.push_back(std::chrono::duration<double, std::micro>(end_ - began).count());
}

void Tally::round(std::chrono::duration<double> time, const std::function<void(Laps&)>& drive) {
  std::latch ready(callers_);
  std::vector<Laps> all(callers_, Laps(0, time));
  team_->run([&](int caller) {
    ready.arrive_and_wait();
    Laps laps(caller, time);
    drive(laps);
    all[caller] = std::move(laps);
  });
  elapsed_ += std::ranges::max_element(all, {}, &Laps::end_)->end_ -
              std::ranges::min_element(all, {}, &Laps::start_)->start_;
  for (const Laps& laps : all) {
    times_us_.insert(times_us_.end(), laps.times_us_.begin(), laps.times_us_.end());
    calls_ += laps.calls_;
    correct_ &= laps.correct_;
  }
}

void Tally::forget_times() {
  times_us_.clear();
  elapsed_ = {};
  calls_ = 0;
}

Timing Tally::timing() {
  std::ranges::sort(times_us_);
  const std::size_t timed = times_us_.size();
  return {name_,
          callers_,
          timed,
          times_us_.at(timed / 2),
          times_us_.at(timed * 99 / 100),
          static_cast<double>(timed) / elapsed_.count(),
          correct_};
}

}  // namespace ortlane
