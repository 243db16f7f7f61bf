#include "io/small_floats.h"

#include <algorithm>
#include <cmath>

namespace ortlane::io {
namespace {

struct Layout {
  int mantissa_bits = 0;
  int bias = 0;
  std::uint32_t largest = 0;  ///< The code of the largest finite value.
  std::optional<std::uint32_t> nan{};
  std::optional<std::uint32_t> infinity{};
};

Layout layout_of(DType dtype) {
  switch (dtype) {
    case DType::float16: return {10, 15, 0x7bff, 0x7e00, 0x7c00};
    case DType::bfloat16: return {7, 127, 0x7f7f, 0x7fc0, 0x7f80};
    case DType::float8_e5m2: return {2, 15, 0x7b, 0x7e, 0x7c};
    case DType::float8_e4m3fn: return {3, 7, 0x7e, 0x7f};
    case DType::float8_e4m3fnuz: return {3, 8, 0x7f, 0x80};
    case DType::float8_e5m2fnuz: return {2, 16, 0x7f, 0x80};
    default: return {1, 1, 0x7};
  }
}

std::uint32_t sign_bit(DType dtype) { return 1U << (bit_width(dtype) - 1); }

// float8_e8m0fnu is an exponent alone, with no sign and no zero.
constexpr int kScaleBias = 127;
constexpr std::uint32_t kScaleNan = 0xff;

std::optional<std::uint32_t> encode_scale(double value) {
  if (std::isnan(value)) return kScaleNan;
  int exponent = 0;
  if (std::frexp(value, &exponent) != 0.5 || std::abs(exponent - 1) > kScaleBias) {
    return std::nullopt;
  }
  return exponent - 1 + kScaleBias;
}

}  // namespace

double decode_small_float(DType dtype, std::uint32_t code) {
  if (dtype == DType::float8_e8m0fnu) {
    return code == kScaleNan ? NAN : std::ldexp(1.0, static_cast<int>(code) - kScaleBias);
  }
  const Layout layout = layout_of(dtype);
  const double sign = (code & sign_bit(dtype)) != 0 ? -1 : 1;
  const std::uint32_t magnitude = code & ~sign_bit(dtype);
  if (magnitude == layout.infinity) return sign * INFINITY;
  if (magnitude > layout.largest || code == layout.nan) return NAN;
  // Subnormals share the first exponent, and lack only the leading one.
  const int exponent = std::max(static_cast<int>(magnitude >> layout.mantissa_bits), 1);
  const auto mantissa =
      magnitude - (static_cast<std::uint32_t>(exponent - 1) << layout.mantissa_bits);
  return sign * std::ldexp(mantissa, exponent - layout.bias - layout.mantissa_bits);
}

std::optional<std::uint32_t> encode_small_float(DType dtype, double value) {
  if (dtype == DType::float8_e8m0fnu) return encode_scale(value);
  const Layout layout = layout_of(dtype);
  if (std::isnan(value)) return layout.nan;
  const std::uint32_t sign = std::signbit(value) ? sign_bit(dtype) : 0;
  if (std::isinf(value))
    return layout.infinity ? std::optional(*layout.infinity | sign) : std::nullopt;

  const int exponent = std::max(std::ilogb(value), 1 - layout.bias);
  const double mantissa = std::rint(std::ldexp(std::fabs(value), layout.mantissa_bits - exponent));
  // A mantissa that rounded up to the next power of two carries into the exponent.
  const auto magnitude =
      (static_cast<std::uint32_t>(exponent + layout.bias - 1) << layout.mantissa_bits) +
      static_cast<std::uint32_t>(mantissa);
  if (magnitude > layout.largest) return std::nullopt;
  // The "fnuz" types spend the code of negative zero on NaN.
  return (magnitude | sign) == layout.nan ? 0 : magnitude | sign;
}

}  // namespace ortlane::io
