#pragma once

#include <condition_variable>
#include <cstddef>
#include <list>
#include <mutex>

#include "core/request.h"

namespace ortlane {

/// Lets a limited number of requests in at once, in the order in which they came.
class FairSemaphore {
 public:
  explicit FairSemaphore(std::size_t capacity) : capacity_(capacity), free_(capacity) {}

  /// Holds `permits` for a scope. Taking the whole capacity keeps everyone else out.
  class Permit {
   public:
    Permit(FairSemaphore& semaphore, std::size_t permits, const WaitLimit& wait_limit)
        : semaphore_(semaphore), permits_(permits) {
      semaphore.enter(permits, wait_limit);
    }
    Permit(const Permit&) = delete;
    Permit& operator=(const Permit&) = delete;
    ~Permit() { semaphore_.leave(permits_); }

   private:
    FairSemaphore& semaphore_;
    std::size_t permits_;
  };

  std::size_t capacity() const { return capacity_; }

 private:
  struct Waiter {
    std::size_t permits = 0;
    bool admitted = false;
    std::condition_variable changed{};
  };

  void enter(std::size_t permits, const WaitLimit& wait_limit);
  void leave(std::size_t permits) noexcept;
  void admit_waiters();

  std::size_t capacity_;
  std::mutex mutex_;
  std::size_t free_;
  std::list<Waiter*> waiters_;
};

}  // namespace ortlane
