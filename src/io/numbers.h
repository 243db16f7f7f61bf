#pragma once

#include <cmath>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <string>
#include <type_traits>

#include "io/formats.h"
#include "ortlane/tensor.h"

namespace ortlane::io {

// Single elements of host tensors of any type but string. An index counts the real and imaginary
// parts of a complex tensor apart.

/// Holds every value of every element type exactly, which MSVC's `long double` does not.
class Number {
 public:
  Number() = default;
  template <class T>
    requires std::is_arithmetic_v<T>
  Number(T value) : nearest_(static_cast<double>(value)) {
    if constexpr (std::is_integral_v<T> && sizeof(T) == sizeof(std::int64_t)) {
      const T low = value & 0xffffffff;
      rest_ = static_cast<double>(value - low) - nearest_ + static_cast<double>(low);
    }
  }

  double nearest() const { return nearest_; }
  /// Of a whole number that fits a `T`.
  template <class T>
  T as_integer() const {
    // From here on `nearest_` may be just beyond the type, and is a multiple of four.
    const int scale = std::fabs(nearest_) < 0x1p62 ? 1 : 4;
    const auto bits = [](double whole) {
      return static_cast<std::uint64_t>(static_cast<std::int64_t>(whole));
    };
    return static_cast<T>(bits(nearest_ / scale) * scale + bits(rest_));
  }

  auto operator<=>(const Number&) const = default;

 private:
  double nearest_ = 0;
  double rest_ = 0;  ///< What a 64-bit integer has beyond the nearest double.
};

/// True for bool too.
bool is_integer(DType dtype);
bool is_complex(DType dtype);

Number load_number(const TensorView& tensor, std::size_t index);

/// Stores `value`, rounded if the type is a float. Returns false if it is beyond the type's range,
/// or a fraction for an integer. A packed tensor must start as zeros.
[[nodiscard]] bool store_number(const Tensor& tensor, std::size_t index, Number value);

/// The shortest text that reads back as the same value of `dtype`.
std::string describe_number(Number value, DType dtype);
/// Such as "[0,2]", for the element at this row-major index.
std::string describe_position(const Shape& shape, std::size_t index);

/// Makes every byte 0 or 1. A file may have others, which no C++ `bool` may hold.
void normalize_booleans(const Tensor& tensor);

/// The tensor as `dtype`: itself, if it has that type. Floats are rounded to the nearest. Throws,
/// naming the value and its position, where an integer would change, a fraction would be dropped
/// or a float is beyond the range of `dtype`.
Tensor convert(const NamedTensor& source, DType dtype);

}  // namespace ortlane::io
