#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>

#include "core/counters.h"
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

}  // namespace ortlane
