#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "runtime/session.h"

namespace ortlane {

/// Decides which eager runs go to the fallback session, whose convolutions need no cuDNN plan. The
/// main session keeps cuDNN's plans for its last shape only, and a new shape makes it plan again.
/// So it gets a new shape only when that shape has come often enough to repay the planning.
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

/// Divides a model's eager runs between its main session and a fallback session, which has other
/// convolutions and is opened when it is first needed. Any thread may call.
class FallbackSession {
 public:
  using Open = std::function<std::unique_ptr<Session>()>;

  explicit FallbackSession(Open open) : open_(std::move(open)) {}

  /// For a model whose new shapes must not wait on the whole device once it is loaded.
  void open_ahead(const Signature& signature);
  std::vector<Value> run(Session& usual, const Request& request);
  /// A trim that drops the plans closes the fallback session too.
  void trim(TrimOptions options);

 private:
  /// Null if it cannot be opened.
  std::shared_ptr<Session> session_if_possible();

  Open open_;
  ConvDispatchPolicy shapes_;
  std::mutex opening_;
  /// An open that found no memory is tried again, ever more rarely.
  std::atomic<std::uint64_t> asked_ = 0;
  std::atomic<std::uint64_t> next_try_ = 1;
  std::shared_ptr<Session> session_;
};

}  // namespace ortlane
