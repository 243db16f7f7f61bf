// Reshapes as index arithmetic. With fixed sizes that is all divisions by constants.

#include "compiler/lowering/builder.h"

namespace ortlane::compiler {
namespace {

/// `/` or `%` by a size. Past the run-time sizes the result may be anything within its bounds.
Index divided(Op op, const Index& place, const Index& size) {
  if (const auto divisor = size.constant())
    return op == Op::divide ? place / *divisor : place % *divisor;
  const std::int64_t most =
      op == Op::divide ? place.max() / std::max<std::int64_t>(size.min(), 1) : size.max() - 1;
  const Expr exact = compute(op, {integer(place), integer(size)});
  return Index::of(minimum(maximum(exact, integer(0)), integer(most)), most + 1);
}

/// For some axes of a reshape, and the source's axes that have the same elements.
Indices regrouped(const Indices& at, const Sizes& shape, const Sizes& source) {
  Index place;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) place = place * shape[axis] + at[axis];
  Indices from(source.size());
  for (std::size_t axis = source.size(); axis-- > 0;) {
    if (count_of(part(source, 0, axis)) == 1) return with(from, axis, place);
    from[axis] = divided(Op::remainder, place, source[axis]);
    place = divided(Op::divide, place, source[axis]);
  }
  return from;
}

}  // namespace

Indices place_before_reshape(const Indices& at, const Sizes& shape, const Sizes& source) {
  if (is_fixed(shape) && is_fixed(source))
    return unflatten(flatten(at, fixed(shape)), fixed(source));
  // Each smallest run of axes is treated apart, so that a size that only passes through divides
  // nothing.
  for (std::size_t first = shape.size(); first-- > 1;) {
    for (std::size_t own = source.size() + 1; own-- > 0;) {
      if (count_of(part(shape, first)) != count_of(part(source, own))) continue;
      return joined(
          place_before_reshape(part(at, 0, first), part(shape, 0, first), part(source, 0, own)),
          regrouped(part(at, first), part(shape, first), part(source, own)));
    }
  }
  return regrouped(at, shape, source);
}

}  // namespace ortlane::compiler
