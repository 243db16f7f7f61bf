#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "ortlane/export.h"

namespace ortlane {

/// Element types, numbered as in ONNX's `TensorProto.DataType`.
enum class DType : int {
  undefined = 0,
  float32 = 1,
  uint8 = 2,
  int8 = 3,
  uint16 = 4,
  int16 = 5,
  int32 = 6,
  int64 = 7,
  string = 8,  ///< Elements are `std::string`s, always on the host.
  boolean = 9,
  float16 = 10,
  float64 = 11,
  uint32 = 12,
  uint64 = 13,
  complex64 = 14,
  complex128 = 15,
  bfloat16 = 16,
  float8_e4m3fn = 17,
  float8_e4m3fnuz = 18,
  float8_e5m2 = 19,
  float8_e5m2fnuz = 20,
  uint4 = 21,  ///< Types below 8 bits are packed, the first element in the lowest bits.
  int4 = 22,
  float4_e2m1fn = 23,
  float8_e8m0fnu = 24,
  uint2 = 25,
  int2 = 26,
};

/// The name that NumPy or ml_dtypes uses, such as "float32" or "bool".
ORTLANE_API std::string_view to_string(DType dtype);
ORTLANE_API std::optional<DType> parse_dtype(std::string_view name);
ORTLANE_API std::size_t bit_width(DType dtype);

/// IEEE half precision, as storage only.
struct ORTLANE_API Float16 {
  std::uint16_t bits = 0;

  Float16() = default;
  explicit Float16(float value);
  explicit operator float() const;
};

/// The top half of a float, as storage only.
struct ORTLANE_API BFloat16 {
  std::uint16_t bits = 0;

  BFloat16() = default;
  explicit BFloat16(float value);
  explicit operator float() const;
};

/// The element type that a C++ type stores.
template <class Qualified>
consteval DType dtype_of() {
  using T = std::remove_cv_t<Qualified>;
  if constexpr (std::is_same_v<T, bool>) {
    return DType::boolean;
  } else if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
    if (sizeof(T) <= 2) return sizeof(T) == 1 ? DType::int8 : DType::int16;
    return sizeof(T) == 4 ? DType::int32 : DType::int64;
  } else if constexpr (std::is_integral_v<T>) {
    if (sizeof(T) <= 2) return sizeof(T) == 1 ? DType::uint8 : DType::uint16;
    return sizeof(T) == 4 ? DType::uint32 : DType::uint64;
  } else if constexpr (std::is_same_v<T, float>) {
    return DType::float32;
  } else if constexpr (std::is_same_v<T, double>) {
    return DType::float64;
  } else if constexpr (std::is_same_v<T, Float16>) {
    return DType::float16;
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return DType::bfloat16;
  } else if constexpr (std::is_same_v<T, std::complex<float>>) {
    return DType::complex64;
  } else if constexpr (std::is_same_v<T, std::complex<double>>) {
    return DType::complex128;
  } else {
    static_assert(std::is_same_v<T, std::string>, "ONNX has no element type for this C++ type");
    return DType::string;
  }
}

}  // namespace ortlane
