#pragma once

// The rules for shapes and types, and the folding of short tensors that they share.

#include "ir/inference_context.h"
#include "ir/op_info.h"

namespace ortlane::ir {

/// The type of the first of these inputs whose type is known.
template <std::size_t... kInputs>
DType like(const InferenceContext& ctx, std::size_t /*output*/) {
  for (const std::size_t input : {kInputs...}) {
    if (ctx.dtype(input) != DType::undefined) return ctx.dtype(input);
  }
  return DType::undefined;
}

template <DType kType>
DType always(const InferenceContext& /*ctx*/, std::size_t /*output*/) {
  return kType;
}

/// `kFirst` gives the type of the first output, and the other outputs have `kOthers`.
template <TypeRule kFirst, DType kOthers = DType::undefined>
DType first_output(const InferenceContext& ctx, std::size_t output) {
  return output == 0 ? kFirst(ctx, output) : kOthers;
}

struct RuleEntry {
  std::string_view ops;  ///< As `operator_names` takes them.
  ShapeRule shapes;      ///< Null if only the type is known.
  TypeRule type = like<0>;
};

using RuleTable = std::span<const RuleEntry>;

RuleTable elementwise_rules();
RuleTable indexing_rules();
RuleTable matmul_rules();
RuleTable reduction_rules();
RuleTable reshaping_rules();
RuleTable spatial_rules();

/// The shape of an input that is a list of samples, each of which the node treats as a whole.
inline const SymShape& samples(InferenceContext& ctx, std::size_t input) {
  const SymShape& shape = ctx.shape(input);
  ctx.across(part(shape, 1));
  return shape;
}

/// One element of an element-wise operator's result. Division rounds unless `is_float`.
SymScalar fold(std::string_view op, const SymScalars& operands, bool is_float = false);

/// One axis of a view of a short tensor: the flat offset of each step along the axis.
using Offsets = std::vector<std::int64_t>;

/// The view that leaves a short tensor as it is.
std::vector<Offsets> plain_view(const SymShape& shape);
SymScalars read_view(const SymScalars& elements, const std::vector<Offsets>& view);
/// The elements of a short tensor, repeated along each axis to fill the short shape `to`.
SymScalars repeat_to(const SymScalars& elements, const SymShape& from, const SymShape& to);

/// An element as the size of an axis. Throws `CannotInfer` for an unknown function of the batch
/// size.
SymDim as_size(const SymScalar& number);

}  // namespace ortlane::ir
