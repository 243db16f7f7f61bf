#pragma once

#include <functional>
#include <optional>
#include <stop_token>

#include "interpreter.h"

namespace ortlane::python {

class CancelToken {
 public:
  /// Cancelling `parent`, if there is one, cancels this token too.
  explicit CancelToken(const CancelToken* parent);

  void cancel();
  std::stop_token token() const { return source_.get_token(); }

 private:
  std::stop_source source_;
  std::optional<std::stop_callback<std::function<void()>>> on_parent_;
};

void bind_cancel_token(nb::module_& module);

}  // namespace ortlane::python
