#pragma once

#include <vector>

#include "tune/trial.h"

namespace ortlane::tune {

/// A copy of `example`, and others of its shapes with other values. Tensors on a device, which no
/// other process can read, get generated values.
std::vector<Sample> samples_like(const Inputs& example);

Inputs inputs_of(const Sample& sample);

}  // namespace ortlane::tune
