#include "ortlane/dtype.h"

#include <array>
#include <bit>
#include <cmath>

#include "core/dtypes.h"

namespace ortlane {
namespace {

struct Row {
  std::string_view name;
  std::string_view onnx_name;
  std::size_t bits;
};

constexpr std::array<Row, 27> kTypes{{
    {"undefined", "undefined", 0},
    {"float32", "float", 32},
    {"uint8", "uint8", 8},
    {"int8", "int8", 8},
    {"uint16", "uint16", 16},
    {"int16", "int16", 16},
    {"int32", "int32", 32},
    {"int64", "int64", 64},
    {"string", "string", 8 * sizeof(std::string)},
    {"bool", "bool", 8},
    {"float16", "float16", 16},
    {"float64", "double", 64},
    {"uint32", "uint32", 32},
    {"uint64", "uint64", 64},
    {"complex64", "complex64", 64},
    {"complex128", "complex128", 128},
    {"bfloat16", "bfloat16", 16},
    {"float8_e4m3fn", "float8e4m3fn", 8},
    {"float8_e4m3fnuz", "float8e4m3fnuz", 8},
    {"float8_e5m2", "float8e5m2", 8},
    {"float8_e5m2fnuz", "float8e5m2fnuz", 8},
    {"uint4", "uint4", 4},
    {"int4", "int4", 4},
    {"float4_e2m1fn", "float4e2m1", 4},
    {"float8_e8m0fnu", "float8e8m0", 8},
    {"uint2", "uint2", 2},
    {"int2", "int2", 2},
}};

const Row& row(DType dtype) {
  const auto index = static_cast<std::size_t>(dtype);
  return kTypes.at(index < kTypes.size() ? index : 0);
}

}  // namespace

std::string_view to_string(DType dtype) { return row(dtype).name; }
std::string_view onnx_name(DType dtype) { return row(dtype).onnx_name; }
std::size_t bit_width(DType dtype) { return row(dtype).bits; }

std::optional<DType> parse_dtype(std::string_view name) {
  for (std::size_t index = 1; index < kTypes.size(); ++index) {
    if (kTypes.at(index).name == name) return static_cast<DType>(index);
  }
  return std::nullopt;
}

Float16::Float16(float value) {
  const auto all = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t magnitude = all & 0x7fffffffU;
  std::uint32_t half = 0;
  if (std::isnan(value)) {
    half = 0x7e00;
  } else if (std::fabs(value) >= 65520.0F) {
    half = 0x7c00;
  } else if (std::fabs(value) < 0x1p-14F) {
    half = static_cast<std::uint32_t>(std::nearbyint(std::fabs(value) * 0x1p24F));
  } else {
    // Moves the exponent to its new bias, and rounds the 13 dropped bits to the nearest even.
    half = (magnitude - (112U << 23U) + 0xfffU + ((magnitude >> 13U) & 1U)) >> 13U;
  }
  bits = static_cast<std::uint16_t>(half | ((all >> 16U) & 0x8000U));
}

Float16::operator float() const {
  const std::uint32_t rest = bits & 0x7fffU;
  float magnitude = 0;
  if (rest >= 0x7c00) {
    magnitude = rest == 0x7c00 ? INFINITY : NAN;
  } else if (rest < 0x400) {
    magnitude = static_cast<float>(rest) * 0x1p-24F;
  } else {
    magnitude = std::bit_cast<float>((rest << 13U) + (112U << 23U));
  }
  return (bits & 0x8000U) != 0 ? -magnitude : magnitude;
}

BFloat16::BFloat16(float value) {
  const auto all = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t rounded =
      std::isnan(value) ? all | 0x400000U : all + 0x7fffU + ((all >> 16U) & 1U);
  bits = static_cast<std::uint16_t>(rounded >> 16U);
}

BFloat16::operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16U); }

}  // namespace ortlane
