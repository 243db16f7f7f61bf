#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>

namespace ortlane {

/// Decides which eager runs go to the session whose convolutions need no planning. The usual one
/// keeps cuDNN's plans for its last shape only, so it is left at a shape for as long as that pays.
/// Any thread may call.
class ConvDispatchPolicy {
 public:
  using Duration = std::chrono::nanoseconds;

  struct Call {
    std::size_t shapes = 0;    ///< A hash. A collision costs only time.
    std::size_t elements = 0;  ///< In all its inputs.
    bool must_plan = false;
  };

  enum class ConvPath { planned, planning, unplanned };

  ConvPath choose(const Call& call);
  /// Of a run that succeeded.
  void note(const Call& call, ConvPath way, Duration took);

 private:
  /// Unplanned runs that took longer than a run with its planning, and no quicker one as large.
  struct Losses {
    int count = 0;
    std::size_t least_elements = SIZE_MAX;
  };

  std::mutex mutex_;
  std::optional<std::size_t> planned_;
  int plannings_ = 0;
  Duration planning_took_{};
  std::size_t streak_shapes_ = 0;
  Duration streak_took_{};
  Losses losses_;
  std::size_t too_large_ = SIZE_MAX;
};

}  // namespace ortlane
