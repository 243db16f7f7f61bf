#pragma once

#include <functional>
#include <string_view>

#include "onnx/stored_tensor.h"

namespace ortlane::rewrite {

/// The largest magnitude in little-endian float32 data. A NaN counts as infinite.
float peak_of(std::string_view floats);
/// The same for a float32 weight, which this reads.
float read_peak(const Weight& weight);

/// `read_peak`, or something that remembers its results.
using FindPeak = std::function<float(const Weight&)>;

}  // namespace ortlane::rewrite
