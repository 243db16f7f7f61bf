#pragma once

#include <string>

#include "console.h"
#include "ortlane/value.h"

namespace ortlane {

/// Each output's name, type and shape, with its range and first values.
std::string summarize(const Outputs& outputs);

/// The same as a list of objects. `with_values` adds every value, flat and in row-major order.
Json summarize_as_json(const Outputs& outputs, bool with_values);

}  // namespace ortlane
