#pragma once

// Computes the elements of short tensors, which is how graphs work out their shapes.

#include <string_view>
#include <vector>

#include "rows/step.h"

namespace ortlane::rows {

/// One element of an elementwise operator's result. `real` says that division does not round.
Number fold(std::string_view op, const Numbers& operands, bool real);
Number fold_cast(const Number& number, DType to);

/// One axis of a view of a short tensor: the flat offset of each step along it.
using Offsets = std::vector<std::int64_t>;

/// The view that leaves a short tensor as it is.
std::vector<Offsets> plain_view(const Sizes& shape);
Numbers read_view(const Numbers& elements, const std::vector<Offsets>& view);
/// The elements of a short tensor, repeated along each axis to fill the short shape `to`.
Numbers repeat_to(const Numbers& elements, const Sizes& from, const Sizes& to);

/// A number as the size of an axis. Throws `Refusal` if it is some unknown function of the batch's.
Size as_size(const Number& number);

}  // namespace ortlane::rows
