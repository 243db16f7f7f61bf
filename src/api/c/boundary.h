#pragma once

// What every C function does at its edge: checking pointers, and turning exceptions into errors.

#include <cstddef>
#include <memory>
#include <span>
#include <utility>

#include "api/c/exit.h"
#include "ortlane/ortlane.h"

namespace ortlane::c {

/// In a `catch` block: the exception at hand, as the error that a C caller frees.
ortlane_error* current_error() noexcept;

[[noreturn]] void fail_null(const char* name);

template <class Action>
ortlane_error* guard(const Action& action) noexcept {
  const Visit visit;
  try {
    visit.refuse_if_late();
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
