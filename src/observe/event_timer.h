#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core/non_copyable.h"
#include "core/object_pool.h"
#include "device/device.h"
#include "observe/telemetry.h"

namespace ortlane {

/// What a stream does for a replay. The two copies stay on the device.
enum class Activity { upload, copy_in, compute, copy_out, download };

/// Times one replay with events between its steps. None of its streams is ever captured.
class EventTimer {
 public:
  explicit EventTimer(Device& device) : device_(device) {}

  /// Begins a series of laps on a stream, whose `role` is a literal. Each series must be ordered
  /// after the one before.
  void start(const char* role, StreamHandle stream);
  /// Ends what was queued since the start or the last lap.
  void lap(Activity activity);

 private:
  friend class DeviceTimer;

  struct Destroy {
    Device* device;
    void operator()(EventHandle event) const noexcept { device->destroy_event(event); }
  };
  using TimedEvent = std::unique_ptr<void, Destroy>;

  struct Mark {
    TimedEvent event{};
    const char* role = "";
    StreamHandle stream = nullptr;
    std::optional<Activity> ends{};
    std::chrono::nanoseconds time{};  ///< After the first mark, once it has been read.
  };

  void mark(const char* role, StreamHandle stream, std::optional<Activity> ends);

  Device& device_;
  std::vector<Mark> marks_;  ///< Kept with their events from one use to the next.
  std::size_t used_ = 0;
  Clock::time_point started_;
  std::string inputs_;
};

/// Lends event timers, and reads each once the device has passed its events. No request waits for
/// that.
class DeviceTimer : NonCopyable {
 public:
  using Lease = ObjectPool<EventTimer>::Lease;

  DeviceTimer(Device& device, Telemetry& telemetry) : device_(device), telemetry_(telemetry) {}
  /// Waits for those that are still running, so that the trace has them.
  ~DeviceTimer();

  Lease lend();
  /// After its replay has been queued. One that is still running is read by a later call.
  void take_back(Lease event_timer, const Request& request) noexcept;

 private:
  void read(EventTimer& event_timer);
  /// The host's time at the timer's first mark.
  Clock::time_point place(EventTimer& event_timer);

  Device& device_;
  Telemetry& telemetry_;
  ObjectPool<EventTimer> idle_;
  std::mutex mutex_;  ///< Guards the members below.
  std::vector<Lease> running_;
  /// The latest event to have been placed on the host's clock, and where.
  EventTimer::TimedEvent landmark_{};
  Clock::time_point landmark_time_;
};

}  // namespace ortlane
