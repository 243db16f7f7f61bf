#pragma once

#include <nanobind/nanobind.h>

namespace ortlane::python {

void bind_model(nanobind::module_& module);

}  // namespace ortlane::python
