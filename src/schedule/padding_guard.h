#pragma once

#include "exec/tensor_copier.h"
#include "rows/layout.h"

namespace ortlane {

/// Whether a request meets the conditions under which padding a dimension was shown to be exact. A
/// device feed whose values matter is downloaded for that.
bool may_be_padded(const PaddedDimension& dimension, const Request& request,
                   const TensorCopier& copier);

}  // namespace ortlane
