#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "core/non_copyable.h"
#include "ortlane/ortlane.h"

namespace ortlane::c {

/// A call of the C API that has not returned yet. `ortlane_wait_at_exit` makes `exit` wait for it.
class ActiveCall : NonCopyable {
 public:
  ActiveCall() noexcept;
  ~ActiveCall();

  /// Another thread is exiting and may have stopped waiting, so this call must touch nothing.
  bool late() const noexcept { return late_; }
  void refuse_if_late() const;

 private:
  bool late_;
};

/// For handles whose destructors reach into ONNX Runtime or CUDA.
template <class T>
void destroy(T* handle) noexcept {
  if (const ActiveCall active_call; !active_call.late()) delete handle;
}

// What every C function does at its edge: checking pointers, and turning exceptions into errors.

/// In a `catch` block: the exception at hand, as the error that a C caller frees.
ortlane_error* current_error() noexcept;

[[noreturn]] void fail_null(const char* name);

template <class Action>
ortlane_error* guard(const Action& action) noexcept {
  const ActiveCall active_call;
  try {
    active_call.refuse_if_late();
    action();
    return nullptr;
  } catch (...) {
    return current_error();
  }
}

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) fail_null(name);
  return *pointer;
}

inline const char* text(const char* pointer, const char* name) { return &required(pointer, name); }

template <class T>
std::span<T> array(T* items, std::size_t count, const char* name) {
  if (items == nullptr && count > 0) fail_null(name);
  return {items, count};
}

/// Runs a call whose answer goes through `out`, which is zero after a failure.
template <class T, class Make>
ortlane_error* produce(T* out, const Make& make) noexcept {
  if (out != nullptr) *out = {};
  return guard([&] {
    required(out, "out");
    *out = make();
  });
}

/// The same for a list that the caller borrows.
template <class T, class Find>
ortlane_error* lend(const T** out, std::size_t* count, const Find& find) noexcept {
  return produce(out, [&] {
    required(count, "count") = 0;
    const std::span<const T> list = find();
    *count = list.size();
    return list.data();
  });
}

/// Calls `release` when the last copy goes, or before this throws.
inline std::shared_ptr<void> adopt(ortlane_release_callback release, void* owner) {
  return release != nullptr ? std::shared_ptr<void>(owner, release) : nullptr;
}

}  // namespace ortlane::c
