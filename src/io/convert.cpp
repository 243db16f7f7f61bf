#include "io/convert.h"

#include <cmath>

#include "core/samples.h"
#include "io/checks.h"
#include "io/numbers.h"

namespace ortlane::io {
namespace {

// From here on a double no longer tells one whole number from the next.
constexpr Number kFirstInexact = 0x1p53;

void check_kinds(DType from, DType to) {
  if (from == DType::string) refuse("It holds strings, not numbers.");
  if (to == DType::string) refuse("It holds numbers, not strings.");
  if (is_complex(from) && !is_complex(to)) refuse("Its imaginary parts would be lost.");
}

}  // namespace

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
      const bool fraction = floats_to_integers && value != std::trunc(value);
      refuse_value(fraction ? "is not a whole number"
                            : format("does not fit in {}", to_string(dtype)));
    }
    if (rounds_integers && load_number(to.view(), index * step) != value) {
      refuse_value(format("would become {:.0f}. Save it as a float if it may be rounded",
                          load_number(to.view(), index * step)));
    }
    if (floats_to_integers && source.from_text && std::fabs(value) >= kFirstInexact) {
      refuse_value("may have lost digits. Write all the numbers without a point or exponent");
    }
  }
  return to;
}

}  // namespace ortlane::io
