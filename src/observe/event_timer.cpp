#include "observe/event_timer.h"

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

void EventTimer::start(const char* role, StreamHandle stream) { mark(role, stream, std::nullopt); }

void EventTimer::lap(Activity activity) {
  const Mark& previous = marks_[used_ - 1];
  mark(previous.role, previous.stream, activity);
}

void EventTimer::mark(const char* role, StreamHandle stream, std::optional<Activity> ends) {
  if (used_ == marks_.size()) marks_.emplace_back();
  Mark& next = marks_[used_];
  if (!next.event) next.event = TimedEvent(device_.create_timed_event(), {&device_});
  next = {std::move(next.event), role, stream, ends};
  if (used_++ == 0) started_ = Clock::now();
  device_.record(next.event.get(), stream);
}

DeviceTimer::~DeviceTimer() {
  if (telemetry_.trace() == nullptr) return;
  for (const Lease& event_timer : running_) {
    ignore_errors([&] {
      device_.synchronize_event(event_timer->marks_[event_timer->used_ - 1].event.get());
      read(*event_timer);
    });
  }
}

DeviceTimer::Lease DeviceTimer::lend() {
  Lease event_timer = idle_.borrow(device_);
  event_timer->used_ = 0;
  return event_timer;
}

void DeviceTimer::take_back(Lease event_timer, const Request& request) noexcept {
  const auto read_if_done = [&](const Lease& running) {
    bool done = true;  // One that cannot be read is dropped.
    ignore_errors([&] {
      done = device_.event_done(running->marks_[running->used_ - 1].event.get());
      if (done) read(*running);
    });
    return done;
  };
  ignore_errors([&] {
    if (telemetry_.trace() != nullptr) event_timer->inputs_ = describe_feeds(request);
    const std::lock_guard lock(mutex_);
    running_.push_back(std::move(event_timer));
    std::erase_if(running_, read_if_done);
  });
}

void DeviceTimer::read(EventTimer& event_timer) {
  const auto marks = std::span(event_timer.marks_).first(event_timer.used_);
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
    if (total) telemetry_.histograms().add(quantity, *total);
  }
  Trace* trace = telemetry_.trace();
  if (trace == nullptr) return;
  const Clock::time_point start = place(event_timer);
  for (std::size_t index = 1; index < marks.size(); ++index) {
    const auto& mark = marks[index];
    if (!mark.ends) continue;
    trace->add({kActivityNames.at(static_cast<std::size_t>(*mark.ends)),
                start + marks[index - 1].time, start + mark.time, event_timer.inputs_},
               device_.location(), mark.role, mark.stream);
  }
}

/// The device tells only the time between events, so each replay is placed from the one before.
/// It cannot have begun before it was queued, nor ended after now. Holding it to that finds the
/// clocks' offset and follows their drift, with no wait.
Clock::time_point DeviceTimer::place(EventTimer& event_timer) {
  EventTimer::TimedEvent& first = event_timer.marks_.front().event;
  Clock::time_point start = event_timer.started_;
  if (landmark_) {
    const auto measured = landmark_time_ + device_.time_between(landmark_.get(), first.get());
    const auto latest = Clock::now() - event_timer.marks_[event_timer.used_ - 1].time;
    start = std::max(start, std::min(measured, latest));
  }
  landmark_.swap(first);
  landmark_time_ = start;
  return start;
}

}  // namespace ortlane
