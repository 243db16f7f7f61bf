#pragma once

#include <atomic>
#include <cstdint>

namespace ortlane {

/// A count that many threads add to, and that orders nothing.
class Counter {
 public:
  void add(std::uint64_t amount = 1) { count_.fetch_add(amount, std::memory_order_relaxed); }
  std::uint64_t get() const { return count_.load(std::memory_order_relaxed); }

 private:
  std::atomic<std::uint64_t> count_ = 0;
};

}  // namespace ortlane
