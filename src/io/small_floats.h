#pragma once

// The floats of 16 bits and fewer, as bit patterns.

#include <cstdint>
#include <optional>

#include "ortlane/dtype.h"

namespace ortlane::io {

double decode_small_float(DType dtype, std::uint32_t code);

/// Rounds once, to the nearest even. Returns nothing for a value beyond the type's range, and for
/// an infinity or NaN that the type lacks. float8_e8m0fnu takes only its exact values.
std::optional<std::uint32_t> encode_small_float(DType dtype, double value);

}  // namespace ortlane::io
