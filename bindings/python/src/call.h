#pragma once

#include <type_traits>

#include "device_tensor.h"
#include "ortlane/error.h"
#include "ortlane/options.h"
#include "ortlane/value.h"

namespace ortlane::python {

/// Throws the exception that a signal handler has left set, if any.
inline void raise_if_set() {
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
}

/// The options of one call, and the Python objects that they point into.
struct Call {
  CallersStream stream;
  nb::object borrowed;  ///< Null when the options point into no Python object.
  RunOptions options;

  /// A copy that keeps those objects for a request which outlasts the Python call.
  Call for_submit() const;

  /// Calls `work` with the options and without the GIL. Ctrl-C ends a wait inside it.
  /// Work that has started may finish all the same, and Ctrl-C is then raised in place of its
  /// result.
  template <class Work>
  auto perform(const Work& work) const {
    const auto released_work = [&] {
      WithoutGil released;
      RunOptions watched = options;
      watched.interrupted = [&released] { return released.interrupted(); };
      return work(watched);
    };
    try {
      if constexpr (std::is_void_v<decltype(released_work())>) {
        released_work();
        raise_if_set();
      } else {
        auto result = released_work();
        raise_if_set();
        return result;
      }
    } catch (const Error&) {
      raise_if_set();
      throw;
    }
  }

  /// An output with a buffer is `None` here. The Python layer has the caller's object for it.
  nb::dict results(const Outputs& outputs) const;
};

void bind_call(nb::module_& module);

}  // namespace ortlane::python
