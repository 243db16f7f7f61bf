#pragma once

#include <nanobind/nanobind.h>

namespace ortlane::python {

/// What only the package `ortlane.dropin` calls.
void bind_dropin(nanobind::module_& module);

}  // namespace ortlane::python
