#pragma once

#include <string_view>

#include "ortlane/value.h"

namespace ortlane {

/// How far `got` is from `wanted`, both on the host. For floats it is the larger of two figures:
/// |got - wanted| / |wanted| in the Euclidean norm, and a tenth of the worst element's difference,
/// relative to that element's magnitude plus the tensor's root mean square. The second keeps a
/// large tensor from hiding one wrong element. It is infinite if a kind, type, shape, NaN, infinity
/// or any value of another type differs.
double relative_error(const TensorView& got, const TensorView& wanted);
double relative_error(const Value& got, const Value& wanted);

/// The `relative_error` that rounding alone explains, between different kernels for one model.
double tolerance(DType dtype);
/// Whether products at a report's `precision` keep only float16's ten bits, as TF32 does too.
/// Float32 answers then have float16's tolerance: plain ONNX Runtime's own differ by 0.5% between
/// two of its convolution searches.
bool rounds_like_float16(std::string_view precision);

/// Whether every tensor in `got` is within its type's tolerance.
bool agree(const Value& got, const Value& wanted);

}  // namespace ortlane
