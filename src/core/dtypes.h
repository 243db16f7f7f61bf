#pragma once

#include <string_view>
#include <type_traits>

#include "ortlane/dtype.h"

namespace ortlane {

/// The name inside ONNX's "tensor(...)".
std::string_view onnx_name(DType dtype);

/// Calls `action(std::type_identity<T>{})` with the C++ type of a float of 16 bits or more.
/// Returns false for any other `dtype`.
template <class Action>
bool visit_float(DType dtype, const Action& action) {
  switch (dtype) {
    case DType::float16: action(std::type_identity<Float16>{}); return true;
    case DType::bfloat16: action(std::type_identity<BFloat16>{}); return true;
    case DType::float32: action(std::type_identity<float>{}); return true;
    case DType::float64: action(std::type_identity<double>{}); return true;
    default: return false;
  }
}

/// The same for bool and the integers of 8 bits or more.
template <class Action>
bool visit_integer(DType dtype, const Action& action) {
  switch (dtype) {
    case DType::boolean: action(std::type_identity<bool>{}); return true;
    case DType::int8: action(std::type_identity<std::int8_t>{}); return true;
    case DType::uint8: action(std::type_identity<std::uint8_t>{}); return true;
    case DType::int16: action(std::type_identity<std::int16_t>{}); return true;
    case DType::uint16: action(std::type_identity<std::uint16_t>{}); return true;
    case DType::int32: action(std::type_identity<std::int32_t>{}); return true;
    case DType::uint32: action(std::type_identity<std::uint32_t>{}); return true;
    case DType::int64: action(std::type_identity<std::int64_t>{}); return true;
    case DType::uint64: action(std::type_identity<std::uint64_t>{}); return true;
    default: return false;
  }
}

inline bool holds_floats(DType dtype) {
  return visit_float(dtype, [](auto) {});
}

/// Whether several elements share a byte.
inline bool is_packed(DType dtype) { return bit_width(dtype) < 8; }

/// Any type that `visit_float` or `visit_integer` gives, as a double.
template <class T>
double widen(T value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return static_cast<double>(value);
  } else {
    return static_cast<float>(value);
  }
}

}  // namespace ortlane
