#pragma once

#include "ortlane/error.h"

namespace ortlane {

/// In a `catch` block: throws the exception at hand, as an `Error` if it is a standard one.
[[noreturn]] void rethrow_as_error();

/// Runs clean-up that must not throw. It fails only on a lost device, which the next call reports.
template <class Action>
void ignore_errors(Action&& action) noexcept {
  try {
    std::forward<Action>(action)();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  }
}

}  // namespace ortlane
