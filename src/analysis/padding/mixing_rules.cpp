// Operators that compute across positions. Each is exact if the padded positions add nothing, or if
// a position reads only those before it.

#include <algorithm>
#include <limits>
#include <utility>

#include "analysis/padding/padding_checker.h"

namespace ortlane::analysis::padding {
namespace {

/// A key whose score is this far below another's has a weight that no float32 can show.
constexpr double kSoftmaxGap = 100;
constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();
constexpr const char* kAddsPadding =
    "adds up the padded positions too, whose terms are not shown to be zero";
constexpr const char* kMultipliesNaN =
    "adds up the padded positions too, which may be infinite or NaN";
constexpr const char* kWeighsPadding =
    "gives weight to the padded positions, since no mask is shown to hide them while it leaves the "
    "first position visible";

/// The elements that go into one result, by their region along the axis that the node combines.
using Terms = std::function<Bounds(Region)>;

bool is_real(const Place& place) { return std::ranges::count(place, Region::padded) == 0; }

Bounds all_of(const Terms& terms) { return either(terms(Region::real), terms(Region::padded)); }

/// The padded axis among those that the node combines, if there is one.
std::optional<std::size_t> crossed_axis(const PaddingContext& ctx,
                                        const std::vector<bool>& combined) {
  std::optional<std::size_t> found;
  for (const int axis : padded_axes(ctx.shape(0))) {
    if (!combined[axis]) continue;
    if (found) throw CannotInfer("computes across two padded axes");
    found = axis;
  }
  return found;
}

Terms terms_along(const PaddingContext& ctx, Place place, std::optional<std::size_t> axis) {
  return [&ctx, place = std::move(place), axis](Region region) mutable {
    if (axis) place[*axis] = region;
    return ctx.at(0, place);
  };
}

/// Whether a softmax of these scores is free of NaN.
bool has_weights(const Terms& scores) {
  const Bounds all = all_of(scores);
  return scores(Region::first).is_finite() && maximum(all, Bounds::of(0)).is_finite();
}

void require_hidden_padding(const PaddingContext& ctx, const Terms& scores) {
  if (!has_weights(scores) ||
      !ctx.checker.ensure_gap(scores(Region::first), scores(Region::padded), kSoftmaxGap)) {
    throw CannotInfer(kWeighsPadding);
  }
}

void softmax_along(const PaddingContext& ctx) {
  if (!ctx.shapes.only_crosses()) return;
  const std::size_t rank = ctx.shape(0).size();
  const bool one_axis = ctx.shapes.opset() >= 13;
  const std::size_t first = axis_index(ctx.shapes.integer("axis", one_axis ? -1 : 1), rank);
  std::vector<bool> combined(rank);
  std::fill_n(combined.begin() + first, one_axis ? 1 : rank - first, true);
  const auto axis = crossed_axis(ctx, combined);
  if (axis) ctx.accept();
  ctx.set_bounds([&](Place place) {
    const bool is_padded_key = axis && std::exchange(place[*axis], Region::real) == Region::padded;
    const Terms scores = terms_along(ctx, place, axis);
    if (axis && is_real(place)) require_hidden_padding(ctx, scores);
    if (ctx.shapes.op() == "LogSoftmax" || !has_weights(scores)) return Bounds::anything();
    return Bounds::between(0, is_padded_key && is_real(place) ? 0 : 1);
  });
}

/// Checks one result of a reduction along a padded axis.
void require_neutral_padding(const PaddingContext& ctx, const Terms& terms) {
  const std::string& op = ctx.shapes.op();
  const Bounds padded = terms(Region::padded);
  if (op.ends_with("Max") || op.ends_with("Min")) {
    const auto turned = [&](const Bounds& a) { return op.ends_with("Max") ? a : negate(a); };
    const double margin = op.starts_with("Arg") ? 1 : 0;  // A tie may go either way.
    // Kernels differ in what they make of a NaN, by where in the axis it is.
    if (terms(Region::real).unknown ||
        !ctx.checker.ensure_gap(turned(terms(Region::first)), turned(padded), margin)) {
      throw CannotInfer("may pick a padded position");
    }
  } else if (op == "ReduceMean") {
    throw CannotInfer("takes a mean that counts the padded positions");
  } else if (!padded.is(op == "ReduceProd" ? 1 : 0)) {
    throw CannotInfer(padded.unknown ? kMultipliesNaN : kAddsPadding);
  }
}

Bounds reduction_of(const std::string& op, const Bounds& terms) {
  if (op == "ReduceMax" || op == "ReduceMin" || op == "ReduceMean") return terms;
  if (op == "ReduceSum") return weighted(terms);
  if (op == "ReduceL1") return weighted(absolute(terms));
  const Bounds squares = weighted(power(terms, Bounds::of(2)));
  if (op == "ReduceSumSquare") return squares;
  return op == "ReduceL2" ? square_root(squares) : Bounds::anything();
}

void reduction(const PaddingContext& ctx) {
  if (!ctx.shapes.only_crosses()) return;
  const bool gives_index = ctx.shapes.op().starts_with("Arg");
  const Shape axes = gives_index ? Shape{ctx.shapes.integer("axis", 0)}
                                 : ctx.shapes.integers("axes", 1).value_or(Shape{});
  const std::size_t rank = ctx.shape(0).size();
  std::vector<bool> combined(rank,
                             axes.empty() && ctx.shapes.integer("noop_with_empty_axes", 0) == 0);
  for (const auto each : axes) combined[axis_index(each, rank)] = true;
  const auto axis = crossed_axis(ctx, combined);
  if (axis) ctx.accept();
  ctx.set_bounds([&](Place place) {
    for (std::size_t index = 0; index < rank && place.size() < rank; ++index) {
      if (combined[index]) place.insert(place.begin() + index, Region::real);
    }
    const Terms terms = terms_along(ctx, place, axis);
    if (axis && is_real(place)) require_neutral_padding(ctx, terms);
    return reduction_of(ctx.shapes.op(), all_of(terms));
  });
}

/// The place in an operand of a matrix product. `outer` is the region along the operand's own axis
/// of the result, and `inner` that along the axis that is summed.
Place operand_place(Place stack, std::size_t rank, Region outer, Region inner, bool inner_is_last) {
  if (rank < 2) return {inner};
  stack.push_back(inner_is_last ? outer : inner);
  stack.push_back(inner_is_last ? inner : outer);
  return stack;
}

void matmul(const PaddingContext& ctx) {
  if (!ctx.shapes.only_crosses()) return;
  const SymShape& left = ctx.shape(0);
  const SymShape& right = ctx.shape(1);
  const bool turns_left = ctx.shapes.integer("transA", 0) != 0 && left.size() > 1;
  const bool turns_right = ctx.shapes.integer("transB", 0) != 0 || right.size() < 2;
  const bool crosses = ctx.is_flagged();
  if (crosses) {
    if (left.at(left.size() - (turns_left ? 2 : 1)) !=
        right.at(right.size() - (turns_right ? 1 : 2))) {
      throw CannotInfer("multiplies a padded axis with one that is not padded");
    }
    ctx.accept();
  }
  ctx.set_bounds([&](const Place& place) {
    Place stack = place;
    const auto take = [&](const SymShape& operand) {
      if (operand.size() < 2) return Region::real;
      const Region region = stack.at(stack.size() - 1);
      stack.pop_back();
      return region;
    };
    const Region column = take(right);
    const Region row = take(left);
    const Terms terms = [&](Region inner) {
      return multiply(ctx.at(0, operand_place(stack, left.size(), row, inner, !turns_left)),
                      ctx.at(1, operand_place(stack, right.size(), column, inner, turns_right)));
    };
    if (crosses && is_real(place) && !terms(Region::padded).is(0)) {
      throw CannotInfer(terms(Region::padded).unknown ? kMultipliesNaN : kAddsPadding);
    }
    const Bounds sum = weighted(all_of(terms));
    if (ctx.shapes.op() == "MatMul") return sum;
    // The factors alpha and beta count as weights.
    const Bounds biased = ctx.shapes.has(2) ? either(sum, add(sum, ctx.at(2, place))) : sum;
    return multiply(biased, Bounds::activation());
  });
}

void running_sum(const PaddingContext& ctx) {
  if (!ctx.shapes.only_crosses()) return;
  const Place padded(ctx.shape(0).size(), Region::padded);
  if (ctx.is_flagged()) {
    const bool adds_zeros = padded_axes(ctx.shape(0)).size() == 1 && ctx.at(0, padded).is(0);
    if (ctx.shapes.integer("reverse", 0) != 0 && !adds_zeros) throw CannotInfer(kAddsPadding);
    ctx.accept();
  }
  ctx.set_bounds([&](const Place&) { return weighted(ctx.everywhere(0)); });
}

/// The padded axis of input 0, if the node's inputs have no other.
std::optional<int> only_padded_axis(const PaddingContext& ctx) {
  for (std::size_t input = 1; input < ctx.shapes.input_count(); ++input) {
    if (ctx.shapes.has(input) && ctx.shapes.info(input).involves_batch()) return std::nullopt;
  }
  const auto axes = padded_axes(ctx.shape(0));
  return axes.size() == 1 ? std::optional(axes.front()) : std::nullopt;
}

/// Of a layer whose results are finite where all its inputs are.
void set_finite(const PaddingContext& ctx) {
  Bounds result = Bounds::activation();
  for (std::size_t input = 0; input < ctx.shapes.input_count(); ++input) {
    if (ctx.shapes.has(input)) result = multiply(result, weighted(ctx.everywhere(input)));
  }
  ctx.set_bounds([&](const Place&) { return either(result, Bounds::activation()); });
}

/// It is exact if it keeps the length and either looks only backwards, or finds in the padding the
/// zeros that it would have added itself.
void convolution(const PaddingContext& ctx) {
  if (const auto axis = only_padded_axis(ctx);
      axis >= 2 && ctx.shapes.only_crosses() && ctx.output_shape().at(*axis) == SymDim::batch()) {
    const std::size_t spatial = ctx.shape(0).size() - 2;
    const Shape pads = ctx.shapes.integers("pads").value_or(Shape(2 * spatial, 0));
    const bool looks_ahead = ctx.shapes.node().text("auto_pad", "").starts_with("SAME") ||
                             pads.at(spatial + *axis - 2) > 0;
    const Bounds padded = ctx.at(0, Place(spatial + 2, Region::padded));
    // Kernels that transform whole tiles spread a NaN further than the window does.
    if (looks_ahead ? !padded.is(0) : !padded.is_finite()) {
      throw CannotInfer("reads padded positions that are not shown to be zero");
    }
    ctx.accept();
  }
  set_finite(ctx);
}

void channel_normalization(const PaddingContext& ctx) {
  const bool trains = ctx.shapes.integer("training_mode", 0) != 0 || ctx.outputs.size() > 1;
  if (only_padded_axis(ctx) >= 2 && ctx.shapes.only_crosses() && !trains) ctx.accept();
  set_finite(ctx);
}

/// Its last state has seen the padding, so only its output for each position is accepted.
void recurrence(const PaddingContext& ctx) {
  const int time = ctx.shapes.integer("layout", 0) == 0 ? 0 : 1;
  if (only_padded_axis(ctx) == time && ctx.shapes.only_crosses() && !ctx.shapes.has(4) &&
      ctx.shapes.node().text("direction", "forward") == "forward") {
    ctx.accept();
  }
  set_finite(ctx);
}

/// What a fused attention operator adds to the scores of some queries and keys.
Bounds attention_bias(const PaddingContext& ctx, std::size_t mask, Region query, Region key) {
  const bool is_standard = ctx.shapes.op() == "Attention";
  const Attribute* stated = ctx.shapes.node().attribute("mask_filter_value");
  const Bounds hidden = stated != nullptr && stated->value ? bounds_of(*stated->value)
                        : is_standard                      ? Bounds::of(kMinusInfinity)
                                                           : Bounds::of(-10000);
  Bounds bias = Bounds::of(0);
  if (ctx.shapes.has(mask)) {
    bias = ctx.at(mask, {Region::real, Region::real, query, key});
    // Kernels differ on what a mask other than 0 and 1 means.
    if (bias.least() < 0 && !is_standard) return Bounds::anything();
    if (!is_standard || ctx.shapes.dtype(mask) == DType::boolean) bias = select(bias, {}, hidden);
  }
  if (ctx.shapes.integer(is_standard ? "is_causal" : "unidirectional", 0) == 0) return bias;
  return select(less_or_equal(ctx.position(key), ctx.position(query)), bias, hidden);
}

/// Self-attention with no cache. The inputs before `mask` are activations and weights.
template <std::size_t mask>
void fused_attention(const PaddingContext& ctx) {
  if (!ctx.is_flagged()) return set_finite(ctx);
  const bool is_standard = ctx.shapes.op() == "Attention";
  const bool is_packed = ctx.shapes.op() == "com.microsoft.Attention";
  Bounds scores = Bounds::activation();
  for (std::size_t input = 0; input < ctx.shapes.input_count(); ++input) {
    if (!ctx.shapes.has(input)) continue;
    const SymShape& shape = ctx.shape(input);
    const auto axes = padded_axes(shape);
    const int last = static_cast<int>(shape.size()) - 1;
    if (input > mask || ctx.shapes.info(input).counts_rows()) return;
    if (input == mask) {
      const bool pairs = is_standard && axes == std::vector{last - 1, last};
      if ((axes != std::vector{last} && !pairs) || (!is_standard && last != 1)) return;
    } else if (input == 0 || (input < 3 && !is_packed)) {
      if (axes != std::vector{last - 1} || (last != 2 && !is_standard)) return;
      scores = multiply(scores, weighted(ctx.everywhere(input)));
    } else if (!axes.empty()) {
      return;
    }
  }
  if (is_packed) scores = multiply(scores, scores);
  if (const Attribute* cap = ctx.shapes.node().attribute("softcap");
      cap != nullptr && !(cap->value && bounds_of(*cap->value).is(0))) {
    return;
  }
  ctx.accept();
  ctx.set_bounds([&](const Place& place) {
    const Region query = place.at(place.size() - 2);
    const Terms terms = [&](Region key) {
      return add(scores, attention_bias(ctx, mask, query, key));
    };
    if (query != Region::padded) require_hidden_padding(ctx, terms);
    const Bounds values = add(ctx.everywhere(is_packed ? 0 : 2), Bounds::activation());
    return has_weights(terms) ? weighted(values) : Bounds::anything();
  });
}

constexpr PaddingRuleEntry kMixingRules[] = {
    {"Softmax LogSoftmax", softmax_along},
    {"ArgMax ArgMin ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum "
     "ReduceSumSquare",
     reduction},
    {"MatMul Gemm ms.FusedMatMul", matmul},
    {"CumSum", running_sum},
    {"Conv", convolution},
    {"BatchNormalization", channel_normalization},
    {"GRU LSTM RNN", recurrence},
    {"Attention ms.Attention", fused_attention<3>},
    {"ms.MultiHeadAttention", fused_attention<4>},
};

}  // namespace

std::span<const PaddingRuleEntry> mixing_rules() { return kMixingRules; }

}  // namespace ortlane::analysis::padding
