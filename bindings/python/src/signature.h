#pragma once

#include <nanobind/nanobind.h>

#include <vector>

#include "ortlane/port.h"

namespace ortlane::python {

/// For each port, the keyword arguments of `ortlane.Port`.
nanobind::list describe_ports(const std::vector<Port>& ports);

/// The keyword arguments of `ortlane.Metadata`.
nanobind::dict describe_metadata(const Metadata& metadata);

}  // namespace ortlane::python
