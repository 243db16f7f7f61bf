#pragma once

#include <cstddef>
#include <utility>

namespace ortlane {

/// Sends this thread's replays to one lane, where their plan has a graph there. Only timing leads
/// a call past the first lane otherwise, so a check could not be sure to meet every graph.
class LaneScope {
 public:
  explicit LaneScope(std::size_t lane) : lane_(lane), outer_(std::exchange(current_, this)) {}
  LaneScope(const LaneScope&) = delete;
  LaneScope& operator=(const LaneScope&) = delete;
  ~LaneScope() { current_ = outer_; }

  /// Null outside any scope.
  static LaneScope* current() { return current_; }

  std::size_t lane() const { return lane_; }
  bool reached() const { return reached_; }
  void note_reached() { reached_ = true; }

 private:
  static inline thread_local LaneScope* current_ = nullptr;
  std::size_t lane_;
  LaneScope* outer_;
  bool reached_ = false;
};

}  // namespace ortlane
