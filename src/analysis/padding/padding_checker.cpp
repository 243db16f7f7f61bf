#include "analysis/padding/padding_checker.h"

#include <algorithm>
#include <map>

#include "ir/op_info.h"

namespace ortlane::analysis::padding {
namespace {

constexpr std::size_t kMaxPaddedAxes = 2;
constexpr const char* kLeaks = "is not known to keep the padding out of the real positions";

PaddingRule find_padding_rule(std::string_view op) {
  // Never destroyed, since another thread may be loading a model while the process exits.
  static const auto& index = *[] {
    auto* rules = new std::map<std::string, PaddingRule, std::less<>>;
    for (const auto table : {value_rules(), moving_rules(), mixing_rules()}) {
      for (const auto& [ops, rule] : table) {
        for (std::string& name : operator_names(ops)) rules->emplace(std::move(name), rule);
      }
    }
    return rules;
  }();
  const auto found = index.find(op);
  return found == index.end() ? nullptr : found->second;
}

/// Whether each padded axis is the padded length itself, merged with no other axis.
bool has_plain_axes(const ValueInfo& info) {
  if (!info.shape) return false;
  const auto axes = padded_axes(*info.shape);
  const auto is_plain = [&](int axis) { return (*info.shape)[axis] == SymDim::batch(); };
  return axes.size() <= kMaxPaddedAxes && std::ranges::all_of(axes, is_plain);
}

/// Whether the padded length is a factor of its size more than once.
bool pairs_positions(const ValueInfo& info) {
  return info.shape && product(*info.shape).batch_power() > 1;
}

/// Of a short tensor whose elements have been folded.
std::optional<Bounds> listed_bounds(const ValueInfo& info) {
  std::optional<Bounds> bounds;
  for (const SymScalar& number : info.elements.value_or(SymScalars{})) {
    if (!number.constant()) return std::nullopt;
    const Bounds own = Bounds::of(static_cast<double>(*number.constant()));
    bounds = either(bounds.value_or(own), own);
  }
  return bounds;
}

void apply_rule(const PaddingContext& ctx) {
  const PaddingRule rule = find_padding_rule(ctx.shapes.op());
  if (rule == nullptr) {
    const auto pairs = [](const ValueInfo* input) { return input && pairs_positions(*input); };
    if (std::ranges::any_of(ctx.shapes.inputs(), pairs)) throw CannotInfer(kLeaks);
    return;
  }
  if (ctx.outputs.empty() || !ctx.outputs.front().shape) return;
  for (ValueInfo& output : ctx.outputs) {
    if (!pairs_positions(output)) continue;
    if (!has_plain_axes(output)) throw CannotInfer(kLeaks);
    if (!ctx.is_flagged()) output.batch.diagnostic = nullptr;
  }
  rule(ctx);
}

}  // namespace

std::vector<int> padded_axes(const SymShape& shape) {
  std::vector<int> axes;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis].has_batch()) axes.push_back(axis);
  }
  return axes;
}

std::vector<Place> places_in(const SymShape& shape) {
  std::vector<Place> places{Place(shape.size(), Region::real)};
  for (const int axis : padded_axes(shape)) {
    std::vector<Place> finer;
    for (const Place& place : places) {
      for (const Region region : kRegions) finer.emplace_back(place)[axis] = region;
    }
    places = std::move(finer);
  }
  return places;
}

Bounds bounds_of(const Constant& constant) {
  std::vector<double> values(constant.integers.begin(), constant.integers.end());
  values.insert(values.end(), constant.floats.begin(), constant.floats.end());
  if (values.empty()) return Bounds::activation();
  Bounds bounds = Bounds::of(values.front());
  for (const double value : values) bounds = either(bounds, Bounds::of(value));
  return bounds;
}

void PaddingChecker::visit_constant(const Constant& constant, ValueInfo& info) {
  describe(info, [&](const Place&) { return bounds_of(constant); });
}

/// The given reason speaks of rows, which this analysis is not about.
ValueInfo PaddingChecker::visit_opaque(const Graph& graph, const Node& node,
                                       std::string_view /*reason*/) {
  return BatchChecker::visit_opaque(graph, node, "cannot be followed");
}

void PaddingChecker::conclude(InferenceContext& ctx) {
  const auto any_input = [&](const auto& test) {
    return std::ranges::any_of(
        ctx.inputs(), [&](const ValueInfo* input) { return input && std::invoke(test, *input); });
  };
  if (any_input([](const ValueInfo& input) { return input.batch.diagnostic != nullptr; })) {
    return BatchChecker::conclude(ctx);
  }
  std::string reason = any_input(&ValueInfo::counts_rows)
                           ? "computes with the length, which the padding changes"
                           : kLeaks;
  bool refused = true;
  try {
    apply_rule({ctx, ctx.outputs(), *this});
    refused = false;
  } catch (const CannotInfer& refusal) {
    reason = refusal.what();
  } catch (const std::out_of_range&) {
    reason = "has inputs of ranks that do not fit it";
  }
  // What a node makes of values that the padding does not reach is the same in both runs.
  refused &= any_input(&ValueInfo::involves_batch);
  for (ValueInfo& output : ctx.outputs()) {
    if (refused || output.batch.diagnostic) output.batch.diagnostic = diagnose(ctx, reason);
  }
}

void PaddingChecker::describe(ValueInfo& info, const BoundsAt& bounds_at) {
  if (!info.shape || padded_axes(*info.shape).size() > kMaxPaddedAxes) return;
  const auto listed = listed_bounds(info);
  Contents contents;
  for (const Place& place : places_in(*info.shape)) {
    const Bounds bounds = rounded(listed ? *listed : bounds_at(place), info.dtype);
    input_limit_ = std::min(input_limit_, input_limit_for_type(bounds, info.dtype));
    contents.push_back(bounds);
  }
  info.batch.annotation = std::move(contents);
}

bool PaddingChecker::ensure_gap(const Bounds& a, const Bounds& b, double margin) {
  const double limit = input_limit_for_gap(a, b, margin);
  if (limit >= 1) input_limit_ = std::min(input_limit_, limit);
  return limit >= 1;
}

Bounds PaddingContext::at(std::size_t input, const Place& place) const {
  const auto* contents = std::any_cast<Contents>(&shapes.info(input).batch.annotation);
  if (!contents) return Bounds::anything();
  const SymShape& sizes = shape(input);
  std::size_t index = 0;
  for (const int axis : padded_axes(sizes)) {
    const Region region = place.at(place.size() + axis - sizes.size());
    index = index * std::size(kRegions) + static_cast<std::size_t>(region);
  }
  return contents->at(index);
}

Bounds PaddingContext::everywhere(std::size_t input) const {
  const auto* contents = std::any_cast<Contents>(&shapes.info(input).batch.annotation);
  if (!contents) return Bounds::anything();
  Bounds all = contents->front();
  for (const Bounds& region : *contents) all = either(all, region);
  return all;
}

Bounds PaddingContext::in_order(std::size_t input, const Place& place) const {
  const auto from = padded_axes(shape(input));
  const auto to = padded_axes(output_shape());
  if (from.size() != to.size()) return everywhere(input);
  Place own(shape(input).size(), Region::real);
  for (std::size_t index = 0; index < from.size(); ++index) own[from[index]] = place.at(to[index]);
  return at(input, own);
}

Bounds PaddingContext::position(Region region) const {
  const auto last = static_cast<double>(checker.largest_size() - 1);
  if (region == Region::padded) return {.low = 1, .high = last, .past_length = Interval{0, last}};
  return {.high = region == Region::first ? 0 : last, .past_length = Interval{-last - 1, -1}};
}

void PaddingContext::set_bounds(const BoundsAt& bounds_at, std::size_t output) const {
  if (output < outputs.size()) checker.describe(outputs[output], bounds_at);
}

void PaddingContext::accept() const {
  for (std::size_t input = 0; input < shapes.input_count(); ++input) {
    if (shapes.has(input) && !has_plain_axes(shapes.info(input))) throw CannotInfer(kLeaks);
  }
  if (!has_plain_axes(outputs.front())) throw CannotInfer(kLeaks);
  outputs.front().batch.diagnostic = nullptr;
}

}  // namespace ortlane::analysis::padding
