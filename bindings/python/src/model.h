#pragma once

#include <nanobind/nanobind.h>

namespace ortlane::python {

/// Binds `Model` and `Slot`.
void bind_model(nanobind::module_& module);

}  // namespace ortlane::python
