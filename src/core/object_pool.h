#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "core/errors.h"

namespace ortlane {

/// Objects that serve one request at a time, made when none is idle. The latest is reused first.
template <class T>
class ObjectPool {
 public:
  struct ReturnToPool {
    ObjectPool* pool;
    void operator()(T* item) const noexcept {
      std::unique_ptr<T> owner(item);
      ignore_errors([&] {
        const std::lock_guard lock(pool->mutex_);
        pool->idle_.push_back(std::move(owner));
      });
    }
  };
  using Lease = std::unique_ptr<T, ReturnToPool>;

  /// `arguments` go to `T`'s constructor, if one must be made.
  template <class... Arguments>
  Lease borrow(Arguments&... arguments) {
    std::unique_ptr<T> item;
    if (const std::lock_guard lock(mutex_); !idle_.empty()) {
      item = std::move(idle_.back());
      idle_.pop_back();
    }
    if (!item) item = std::make_unique<T>(arguments...);
    return Lease(item.release(), ReturnToPool{this});
  }

  /// Destroys the idle ones.
  void clear() {
    decltype(idle_) taken;  // Destroyed after the lock is released.
    const std::lock_guard lock(mutex_);
    taken.swap(idle_);
  }

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<T>> idle_;
};

}  // namespace ortlane
