#pragma once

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

 private:
  bool shown_ = false;
};

}  // namespace ortlane
