#pragma once

#include <chrono>
#include <cstdint>

#include "ortlane/options.h"

namespace ortlane {

/// One line on standard error, if that is a terminal. It is erased at the end.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void show(const LoadProgress& progress);
  /// With the time that is left. It may be called for every batch.
  void show_rows(std::int64_t done, std::int64_t total);
  void show(const TuneProgress& progress);

 private:
  bool shown_ = false;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::chrono::steady_clock::time_point next_draw_ = start_;
};

}  // namespace ortlane
