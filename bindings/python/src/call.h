#pragma once

#include "device_tensor.h"
#include "ortlane/error.h"
#include "ortlane/options.h"
#include "ortlane/value.h"

namespace ortlane::python {

/// The options of one call, and the Python objects that they point into.
struct Call {
  CallersStream stream;
  nb::object borrowed;  ///< Null when the options point into no Python object.
  RunOptions options;

  /// A copy that keeps those objects for a request which outlasts the Python call.
  Call for_submit() const;

  /// Calls `work` with the options and without the GIL. Ctrl-C ends a wait inside it.
  template <class Work>
  auto perform(const Work& work) const {
    try {
      WithoutGil released;
      RunOptions watched = options;
      watched.interrupted = [&released] { return released.interrupted(); };
      return work(watched);
    } catch (const Error&) {
      if (PyErr_Occurred() != nullptr) throw nb::python_error();
      throw;
    }
  }

  /// An output with a buffer is `None` here. The Python layer has the caller's object for it.
  nb::dict results(const Outputs& outputs) const;
};

void bind_call(nb::module_& module);

}  // namespace ortlane::python
