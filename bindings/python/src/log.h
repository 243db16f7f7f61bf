#pragma once

#include <nanobind/nanobind.h>

namespace ortlane::python {

void bind_log(nanobind::module_& module);

/// Hands the library's queued messages to Python. Needs the GIL, and keeps any exception that is
/// set.
void deliver_log();

}  // namespace ortlane::python
