#pragma once

#include <map>
#include <string>
#include <string_view>

#include "onnx/structure.h"
#include "ortlane/port.h"

namespace ortlane {

using Constants = std::map<std::string, Tensor>;

/// `value` in the type and shape that `input` takes. Throws `invalid_argument` if it does not fit.
Tensor constant_for(const Port& input, const Tensor& value);

/// Turns these inputs into initializers that no call can override, so that the optimiser folds what
/// depends on them. Their values lie in the skeleton, and so count in the cache's key.
void fix_constants(Structure& structure, const Constants& constants);

}  // namespace ortlane
