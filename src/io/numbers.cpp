#include "io/numbers.h"

#include <cmath>

#include "core/dtypes.h"
#include "core/text.h"
#include "io/small_floats.h"

namespace ortlane::io {
namespace {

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
    to = static_cast<T>(value);
    return std::isfinite(to) || !std::isfinite(value);
  } else {
    if (!(value >= std::numeric_limits<T>::min() && value <= std::numeric_limits<T>::max())) {
      return false;
    }
    to = static_cast<T>(value);
    return to == value;
  }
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
  const auto code = encode_small_float(dtype, static_cast<double>(value));
  if (code) store_code(tensor, index, *code);
  return code.has_value();
}

std::string describe_number(Number value, DType dtype) {
  if (dtype == DType::boolean) return value != 0 ? "true" : "false";
  if (is_integer(dtype)) return format("{:.0f}", value);
  if (dtype == DType::float64 || dtype == DType::complex128) {
    return format("{}", static_cast<double>(value));
  }
  return format("{}", static_cast<float>(value));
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

}  // namespace ortlane::io
