#include "io/numbers.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "core/dtypes.h"
#include "core/samples.h"
#include "core/text.h"

namespace ortlane::io {
namespace {

/// The bit pattern of a float of 16 bits or fewer.
struct FloatFormat {
  int mantissa_bits = 0;
  int bias = 0;
  std::uint32_t largest = 0;  ///< The code of the largest finite value.
  std::optional<std::uint32_t> nan{};
  std::optional<std::uint32_t> infinity{};
};

FloatFormat format_of(DType dtype) {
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

double decode_small_float(DType dtype, std::uint32_t code) {
  if (dtype == DType::float8_e8m0fnu) {
    return code == kScaleNan ? NAN : std::ldexp(1.0, static_cast<int>(code) - kScaleBias);
  }
  const FloatFormat spec = format_of(dtype);
  const double sign = (code & sign_bit(dtype)) != 0 ? -1 : 1;
  const std::uint32_t magnitude = code & ~sign_bit(dtype);
  if (magnitude == spec.infinity) return sign * INFINITY;
  if (magnitude > spec.largest || code == spec.nan) return NAN;
  // Subnormals share the first exponent, and lack only the leading one.
  const int exponent = std::max(static_cast<int>(magnitude >> spec.mantissa_bits), 1);
  const auto mantissa =
      magnitude - (static_cast<std::uint32_t>(exponent - 1) << spec.mantissa_bits);
  return sign * std::ldexp(mantissa, exponent - spec.bias - spec.mantissa_bits);
}

/// Rounds once, to the nearest even. Returns nothing for a value beyond the type's range, and for
/// an infinity or NaN that the type lacks. float8_e8m0fnu takes only its exact values.
std::optional<std::uint32_t> encode_small_float(DType dtype, double value) {
  if (dtype == DType::float8_e8m0fnu) return encode_scale(value);
  const FloatFormat spec = format_of(dtype);
  if (std::isnan(value)) return spec.nan;
  const std::uint32_t sign = std::signbit(value) ? sign_bit(dtype) : 0;
  if (std::isinf(value)) return spec.infinity ? std::optional(*spec.infinity | sign) : std::nullopt;

  const int exponent = std::max(std::ilogb(value), 1 - spec.bias);
  const double mantissa = std::rint(std::ldexp(std::fabs(value), spec.mantissa_bits - exponent));
  // A mantissa that rounded up to the next power of two carries into the exponent.
  const auto magnitude =
      (static_cast<std::uint32_t>(exponent + spec.bias - 1) << spec.mantissa_bits) +
      static_cast<std::uint32_t>(mantissa);
  if (magnitude > spec.largest) return std::nullopt;
  // The "fnuz" types spend the code of negative zero on NaN.
  return (magnitude | sign) == spec.nan ? 0 : magnitude | sign;
}

bool is_packed_integer(DType dtype) {
  return dtype == DType::int4 || dtype == DType::uint4 || dtype == DType::int2 ||
         dtype == DType::uint2;
}

/// The least value of a packed integer type.
int lowest_packed(DType dtype) {
  return dtype == DType::int4 || dtype == DType::int2 ? -(1 << (bit_width(dtype) - 1)) : 0;
}

/// Like `visit_integer`, for every type that C++ has arithmetic for.
template <class Action>
bool visit_native(DType dtype, const Action& action) {
  switch (dtype) {
    case DType::float32:
    case DType::complex64: action(std::type_identity<float>{}); return true;
    case DType::float64:
    case DType::complex128: action(std::type_identity<double>{}); return true;
    default: return visit_integer(dtype, action);
  }
}

std::uint32_t load_code(const TensorView& tensor, std::size_t index) {
  const std::size_t bits = bit_width(tensor.dtype());
  if (bits == 16) return static_cast<const std::uint16_t*>(tensor.data())[index];
  const unsigned byte = static_cast<const std::uint8_t*>(tensor.data())[index * bits / 8];
  return byte >> (index * bits % 8) & ((1U << bits) - 1);
}

void store_code(const Tensor& tensor, std::size_t index, std::uint32_t code) {
  const std::size_t bits = bit_width(tensor.dtype());
  if (bits == 16) {
    static_cast<std::uint16_t*>(tensor.data())[index] = static_cast<std::uint16_t>(code);
    return;
  }
  auto& byte = static_cast<std::uint8_t*>(tensor.data())[index * bits / 8];
  const unsigned shifted = (code & ((1U << bits) - 1)) << (index * bits % 8);
  byte = static_cast<std::uint8_t>(bits == 8 ? shifted : byte | shifted);
}

template <class T>
bool store_native(T& to, Number value) {
  if constexpr (std::is_floating_point_v<T>) {
    to = static_cast<T>(value.nearest());
    return std::isfinite(to) || !std::isfinite(value.nearest());
  } else {
    if (!(value >= std::numeric_limits<T>::min() && value <= std::numeric_limits<T>::max())) {
      return false;
    }
    to = value.as_integer<T>();
    return value == to;
  }
}

// From here on a double no longer tells one whole number from the next.
constexpr double kFirstInexact = 0x1p53;

void check_kinds(DType from, DType to) {
  if (from == DType::string) refuse("It holds strings, not numbers.");
  if (to == DType::string) refuse("It holds numbers, not strings.");
  if (is_complex(from) && !is_complex(to)) refuse("Its imaginary parts would be lost.");
}

}  // namespace

bool is_integer(DType dtype) {
  return is_packed_integer(dtype) || visit_integer(dtype, [](auto) {});
}

bool is_complex(DType dtype) { return dtype == DType::complex64 || dtype == DType::complex128; }

Number load_number(const TensorView& tensor, std::size_t index) {
  const DType dtype = tensor.dtype();
  Number value = 0;
  const auto load = [&]<class T>(std::type_identity<T>) {
    value = static_cast<const T*>(tensor.data())[index];
  };
  if (visit_native(dtype, load)) return value;
  const std::uint32_t code = load_code(tensor, index);
  if (!is_packed_integer(dtype)) return decode_small_float(dtype, code);
  const int lowest = lowest_packed(dtype);
  return (static_cast<int>(code) ^ -lowest) + lowest;
}

bool store_number(const Tensor& tensor, std::size_t index, Number value) {
  const DType dtype = tensor.dtype();
  bool stored = false;
  const auto store = [&]<class T>(std::type_identity<T>) {
    stored = store_native(static_cast<T*>(tensor.data())[index], value);
  };
  if (visit_native(dtype, store)) return stored;
  if (is_packed_integer(dtype)) {
    std::int8_t whole = 0;
    if (!store_native(whole, value)) return false;
    store_code(tensor, index, static_cast<std::uint8_t>(whole));
    return load_number(tensor.view(), index) == value;
  }
  const auto code = encode_small_float(dtype, value.nearest());
  if (code) store_code(tensor, index, *code);
  return code.has_value();
}

std::string describe_number(Number value, DType dtype) {
  if (dtype == DType::boolean) return value != 0 ? "true" : "false";
  if (is_integer(dtype)) {
    if (value == value.nearest()) return format("{:.0f}", value.nearest());
    return value < 0 ? std::to_string(value.as_integer<std::int64_t>())
                     : std::to_string(value.as_integer<std::uint64_t>());
  }
  if (dtype == DType::float64 || dtype == DType::complex128) {
    return format("{}", value.nearest());
  }
  return format("{}", static_cast<float>(value.nearest()));
}

std::string describe_position(const Shape& shape, std::size_t index) {
  Shape position(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
    position[axis] = static_cast<std::int64_t>(index % shape[axis]);
  }
  return describe(position);
}

void normalize_booleans(const Tensor& tensor) {
  for (auto& byte : std::span(static_cast<std::uint8_t*>(tensor.data()), tensor.size())) {
    byte = byte != 0 ? 1 : 0;
  }
}

Tensor convert(const NamedTensor& source, DType dtype) {
  const TensorView& from = source.tensor.view();
  if (from.dtype() == dtype) return source.tensor;
  if (from.size() == 0) return Tensor::empty(dtype, from.shape());
  check_kinds(from.dtype(), dtype);

  Tensor to = zero_tensor(dtype, from.shape());
  const std::size_t from_parts = is_complex(from.dtype()) ? 2 : 1;
  const std::size_t step = is_complex(dtype) ? 2 / from_parts : 1;
  const bool rounds_integers = is_integer(from.dtype()) && !is_integer(dtype);
  const bool floats_to_integers = !is_integer(from.dtype()) && is_integer(dtype);
  for (std::size_t index = 0; index < from.size() * from_parts; ++index) {
    const Number value = load_number(from, index);
    const auto refuse_value = [&](const std::string& reason) {
      refuse(
          "The value {}{} {}.", describe_number(value, from.dtype()),
          from.shape().empty() ? "" : " at " + describe_position(from.shape(), index / from_parts),
          reason);
    };
    if (!store_number(to, index * step, value)) {
      const bool fraction = floats_to_integers && value != std::trunc(value.nearest());
      refuse_value(fraction ? "is not a whole number"
                            : format("does not fit in {}", to_string(dtype)));
    }
    if (rounds_integers && load_number(to.view(), index * step) != value) {
      refuse_value(format("would become {:.0f}. Save it as a float if it may be rounded",
                          load_number(to.view(), index * step).nearest()));
    }
    if (floats_to_integers && source.from_text && std::fabs(value.nearest()) >= kFirstInexact) {
      refuse_value("may have lost digits. Write all the numbers without a point or exponent");
    }
  }
  return to;
}

}  // namespace ortlane::io
