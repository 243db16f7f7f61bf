#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "core/counters.h"
#include "core/non_copyable.h"
#include "core/request.h"
#include "ortlane/report.h"

namespace ortlane {

/// What has a histogram, in the order of `Stats::histograms`. docs/observing.md defines each.
enum class Quantity { queue, upload, compute, download, batch_size, batch_padding, memory };

/// One histogram of each quantity. Any thread may add to them, with no lock or allocation.
class Histograms {
 public:
  static constexpr std::size_t kQuantities = static_cast<std::size_t>(Quantity::memory) + 1;
  static constexpr std::size_t kMaxBuckets = 24;

  void add(Quantity quantity, double value) noexcept;
  void add(Quantity quantity, std::chrono::nanoseconds time) noexcept {
    add(quantity, std::chrono::duration<double>(time).count());
  }

  /// Adds to the histograms of `stats`, and makes them if it has none.
  void count(Stats& stats) const;

 private:
  struct AtomicHistogram {
    std::atomic<double> sum = 0;
    std::array<Counter, kMaxBuckets> counts;
  };

  std::array<AtomicHistogram, kQuantities> histograms_;
};

class Trace;

/// What one runner tells of its work: to its histograms, and to the trace and the profiler if
/// there are any. Any thread may call.
class Telemetry {
 public:
  /// Timing a replay takes about ten calls to the driver, so only one in this many is timed, which
  /// keeps the cost out of the 99th percentile. It is prime, so that it does not keep step with a
  /// rotation of shapes.
  static constexpr std::uint64_t kSampleEvery = 127;

  /// Throws if the trace cannot be written.
  explicit Telemetry(const Options& options);

  Histograms& histograms() { return histograms_; }
  const Histograms& histograms() const { return histograms_; }
  /// Null without the option.
  Trace* trace() const { return trace_.get(); }

  /// Call once for each run: whether to take the measurements that cost something. The third run
  /// is the first, since those before it pay for setting up.
  bool takes_sample() {
    return trace_ || runs_.fetch_add(1, std::memory_order_relaxed) % kSampleEvery == 2;
  }

  /// A request that a caller made at `since` starts to run. Those of the library's own have none.
  void note_wait(std::optional<Clock::time_point> since, Clock::time_point now) noexcept;
  void note_memory(std::size_t bytes) {
    histograms_.add(Quantity::memory, static_cast<double>(bytes));
  }

 private:
  friend class Span;

  std::shared_ptr<Trace> trace_;
  bool profiled_;
  std::atomic<std::uint64_t> runs_ = 0;
  Histograms histograms_;
};

/// Shows a scope on its thread's track, in the trace and in the profiler.
class Span : NonCopyable {
 public:
  /// `name` is a literal. The request must outlive the span.
  Span(const Telemetry& telemetry, const char* name, const Request& request)
      : telemetry_(telemetry), name_(name), request_(request) {
    if (is_shown()) begin();
  }
  ~Span() {
    if (is_shown()) end();
  }

 private:
  bool is_shown() const { return telemetry_.trace_ || telemetry_.profiled_; }
  void begin() noexcept;
  void end() noexcept;

  const Telemetry& telemetry_;
  const char* name_;
  const Request& request_;
  Clock::time_point began_;
};

}  // namespace ortlane
