#pragma once

#include <atomic>
#include <cstdint>

#include "core/non_copyable.h"

namespace ortlane {

/// A model's requests that have not ended.
struct RequestCounts {
  std::atomic<std::uint64_t> waiting = 0;
  std::atomic<std::uint64_t> running = 0;
};

/// Counts one request for as long as it lives: as waiting, and from `start` on as running.
class CountedRequest : NonCopyable {
 public:
  explicit CountedRequest(RequestCounts& counts) : counts_(counts) { ++counts_.waiting; }
  ~CountedRequest() { --(started_ ? counts_.running : counts_.waiting); }

  /// Any thread may call it, any number of times.
  void start() {
    if (started_.exchange(true)) return;
    ++counts_.running;
    --counts_.waiting;
  }

 private:
  RequestCounts& counts_;
  std::atomic<bool> started_ = false;
};

}  // namespace ortlane
