#include "core/log.h"

#include <array>
#include <atomic>
#include <memory>
#include <mutex>

namespace ortlane {
namespace {

constexpr int kNobodyListens = static_cast<int>(LogLevel::error) + 1;

std::atomic<int> least_logged = kNobodyListens;

struct Listener {
  std::mutex mutex;
  std::shared_ptr<const LogCallback> callback;
};

Listener& listener() {
  static auto* const only = new Listener;  // Never destroyed: ONNX Runtime may log during exit.
  return *only;
}

}  // namespace

std::string_view to_string(LogLevel level) {
  constexpr std::array kNames{"debug", "info", "warning", "error"};
  return kNames.at(static_cast<std::size_t>(level));
}

void set_log_callback(LogCallback callback, LogLevel least) {
  // After the swap this is the earlier one, which is destroyed once the lock is released.
  auto other = callback ? std::make_shared<const LogCallback>(std::move(callback)) : nullptr;
  const std::lock_guard lock(listener().mutex);
  least_logged = other ? static_cast<int>(least) : kNobodyListens;
  listener().callback.swap(other);
}

bool is_logged(LogLevel level) noexcept {
  return static_cast<int>(level) >= least_logged.load(std::memory_order_relaxed);
}

void send_log(LogLevel level, std::string_view source, std::string_view message) noexcept {
  try {
    std::unique_lock lock(listener().mutex);
    const auto callback = is_logged(level) ? listener().callback : nullptr;
    lock.unlock();
    if (callback) (*callback)({level, source, printable(message)});
  } catch (...) {  // NOLINT(bugprone-empty-catch): the callback may throw anything
  }
}

}  // namespace ortlane
