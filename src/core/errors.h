#pragma once

#include <utility>

#include "ortlane/error.h"

namespace ortlane {

/// In a `catch` block: throws the exception at hand, as an `Error` if it is a standard one.
[[noreturn]] void rethrow_as_error();

/// For clean-up and callbacks, whose failure has nobody to go to. A lost device fails the next
/// call.
template <class Action>
void ignore_errors(Action&& action) noexcept {
  try {
    std::forward<Action>(action)();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  }
}

}  // namespace ortlane
