#pragma once

#include "ortlane/value.h"

namespace ortlane {

/// How far `got` is from `wanted`, both on the host. For floats it is |got - wanted| / |wanted| in
/// the Euclidean norm. It is infinite if a kind, type, shape, NaN, infinity or any value of
/// another type differs.
double relative_error(const TensorView& got, const TensorView& wanted);
double relative_error(const Value& got, const Value& wanted);

/// The `relative_error` that rounding alone explains: between different kernels for one model,
/// with TF32 where the type is float32.
double tolerance(DType dtype);

/// Whether every tensor in `got` is within its type's tolerance.
bool agree(const Value& got, const Value& wanted);

}  // namespace ortlane
