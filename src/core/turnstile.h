#pragma once

#include <condition_variable>
#include <cstddef>
#include <list>
#include <mutex>

#include "core/request.h"

namespace ortlane {

/// Lets a limited number of requests in at once, in the order in which they came.
class Turnstile {
 public:
  explicit Turnstile(std::size_t capacity) : capacity_(capacity), free_(capacity) {}

  /// Holds `places` for a scope. Taking the whole capacity keeps everyone else out.
  class Turn {
   public:
    Turn(Turnstile& turnstile, std::size_t places, const Patience& patience)
        : turnstile_(turnstile), places_(places) {
      turnstile.enter(places, patience);
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { turnstile_.leave(places_); }

   private:
    Turnstile& turnstile_;
    std::size_t places_;
  };

  std::size_t capacity() const { return capacity_; }

 private:
  struct Waiter {
    std::size_t places = 0;
    bool admitted = false;
    std::condition_variable changed{};
  };

  void enter(std::size_t places, const Patience& patience);
  void leave(std::size_t places) noexcept;
  void admit_waiters();

  std::size_t capacity_;
  std::mutex mutex_;
  std::size_t free_;
  std::list<Waiter*> waiters_;
};

}  // namespace ortlane
