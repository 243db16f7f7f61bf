#include "observe/stopwatch.h"

#include <algorithm>
#include <array>
#include <span>

#include "core/errors.h"
#include "observe/trace.h"

namespace ortlane {
namespace {

constexpr std::array kActivityNames{"upload", "copy in", "compute", "copy out", "download"};
constexpr std::array kMetered{std::pair(Activity::upload, Quantity::upload),
                              std::pair(Activity::compute, Quantity::compute),
                              std::pair(Activity::download, Quantity::download)};

}  // namespace

void Stopwatch::start(const char* role, StreamHandle stream) { mark(role, stream, std::nullopt); }

void Stopwatch::lap(Activity activity) {
  const Mark& previous = marks_[used_ - 1];
  mark(previous.role, previous.stream, activity);
}

void Stopwatch::mark(const char* role, StreamHandle stream, std::optional<Activity> ends) {
  if (used_ == marks_.size()) marks_.emplace_back();
  Mark& next = marks_[used_];
  if (!next.event) next.event = TimedEvent(device_.create_timed_event(), {&device_});
  next = {std::move(next.event), role, stream, ends};
  if (used_++ == 0) started_ = Clock::now();
  device_.record(next.event.get(), stream);
}

DeviceTimer::~DeviceTimer() {
  if (observer_.trace() == nullptr) return;
  for (const Lease& stopwatch : running_) {
    ignore_errors([&] {
      device_.finish_event(stopwatch->marks_[stopwatch->used_ - 1].event.get());
      read(*stopwatch);
    });
  }
}

DeviceTimer::Lease DeviceTimer::lend() {
  Lease stopwatch = idle_.borrow(device_);
  stopwatch->used_ = 0;
  return stopwatch;
}

void DeviceTimer::take_back(Lease stopwatch, const Request& request) noexcept {
  const auto read_if_done = [&](const Lease& running) {
    bool done = true;  // One that cannot be read is dropped.
    ignore_errors([&] {
      done = device_.event_done(running->marks_[running->used_ - 1].event.get());
      if (done) read(*running);
    });
    return done;
  };
  ignore_errors([&] {
    if (observer_.trace() != nullptr) stopwatch->inputs_ = describe_feeds(request);
    const std::lock_guard lock(mutex_);
    running_.push_back(std::move(stopwatch));
    std::erase_if(running_, read_if_done);
  });
}

void DeviceTimer::read(Stopwatch& stopwatch) {
  const auto marks = std::span(stopwatch.marks_).first(stopwatch.used_);
  for (auto& mark : marks.subspan(1)) {
    mark.time = device_.time_between(marks.front().event.get(), mark.event.get());
  }
  for (const auto& [activity, quantity] : kMetered) {
    std::optional<std::chrono::nanoseconds> total;
    for (std::size_t index = 1; index < marks.size(); ++index) {
      if (marks[index].ends != activity) continue;
      total =
          total.value_or(std::chrono::nanoseconds()) + marks[index].time - marks[index - 1].time;
    }
    if (total) observer_.meters().add(quantity, *total);
  }
  Trace* trace = observer_.trace();
  if (trace == nullptr) return;
  const Clock::time_point start = place(stopwatch);
  for (std::size_t index = 1; index < marks.size(); ++index) {
    const auto& mark = marks[index];
    if (!mark.ends) continue;
    trace->add({kActivityNames.at(static_cast<std::size_t>(*mark.ends)),
                start + marks[index - 1].time, start + mark.time, stopwatch.inputs_},
               device_.location(), mark.role, mark.stream);
  }
}

/// The device tells only the time between events, so each replay is placed from the one before.
/// It cannot have begun before it was queued, nor ended after now. Holding it to that finds the
/// clocks' offset and follows their drift, with no wait.
Clock::time_point DeviceTimer::place(Stopwatch& stopwatch) {
  Stopwatch::TimedEvent& first = stopwatch.marks_.front().event;
  Clock::time_point start = stopwatch.started_;
  if (landmark_) {
    const auto measured = landmark_time_ + device_.time_between(landmark_.get(), first.get());
    const auto latest = Clock::now() - stopwatch.marks_[stopwatch.used_ - 1].time;
    start = std::max(start, std::min(measured, latest));
  }
  landmark_.swap(first);
  landmark_time_ = start;
  return start;
}

}  // namespace ortlane
