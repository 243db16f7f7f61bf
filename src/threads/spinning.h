#pragma once

#include <chrono>
#include <mutex>

namespace ortlane {

/// Locks a mutex that is only ever held briefly. It spins before it sleeps, because a sleep costs
/// both the waiter and the holder a system call, which takes longer than the wait.
inline std::unique_lock<std::mutex> lock_with_spinning(std::mutex& mutex) {
  constexpr std::chrono::microseconds kLongestSpin(3);
  std::unique_lock lock(mutex, std::try_to_lock);
  if (lock) return lock;
  const auto until = std::chrono::steady_clock::now() + kLongestSpin;
  while (std::chrono::steady_clock::now() < until) {
    if (lock.try_lock()) return lock;
  }
  lock.lock();
  return lock;
}

}  // namespace ortlane
