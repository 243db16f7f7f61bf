#include "rows/padding/padded_step.h"

#include <algorithm>
#include <map>

#include "rows/rules/rules.h"

namespace ortlane::rows::padding {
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
bool has_plain_axes(const Fact& fact) {
  if (!fact.shape) return false;
  const auto axes = padded_axes(*fact.shape);
  const auto is_plain = [&](int axis) { return (*fact.shape)[axis] == Size::batch(); };
  return axes.size() <= kMaxPaddedAxes && std::ranges::all_of(axes, is_plain);
}

/// Whether the padded length is a factor of its size more than once.
bool pairs_positions(const Fact& fact) {
  return fact.shape && product(*fact.shape).batch_power() > 1;
}

/// Of a short tensor whose elements the trace has worked out.
std::optional<Bounds> listed_bounds(const Fact& fact) {
  std::optional<Bounds> bounds;
  for (const Number& number : fact.elements.value_or(Numbers{})) {
    if (!number.constant()) return std::nullopt;
    const Bounds own = Bounds::of(static_cast<double>(*number.constant()));
    bounds = either(bounds.value_or(own), own);
  }
  return bounds;
}

void apply_rule(const PaddedStep& step, std::span<const Fact* const> inputs) {
  const PaddingRule rule = find_padding_rule(step.node.op());
  if (rule == nullptr) {
    const auto pairs = [](const Fact* input) { return pairs_positions(*input); };
    if (std::ranges::any_of(inputs, pairs)) throw Refusal(kLeaks);
    return;
  }
  if (step.outputs.empty() || !step.outputs.front().shape) return;
  for (Fact& output : step.outputs) {
    if (!pairs_positions(output)) continue;
    if (!has_plain_axes(output)) throw Refusal(kLeaks);
    if (!step.node.is_flagged()) output.flaw = nullptr;
  }
  rule(step);
}

}  // namespace

std::vector<int> padded_axes(const Sizes& shape) {
  std::vector<int> axes;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis].has_batch()) axes.push_back(axis);
  }
  return axes;
}

std::vector<Place> places_in(const Sizes& shape) {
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

Bounds bounds_of(const onnx::Constant& constant) {
  if (!constant.range) return Bounds::activation();
  return either(Bounds::of(constant.range->first), Bounds::of(constant.range->second));
}

void PaddingPass::visit(const onnx::Constant& constant, Fact& fact) {
  describe(fact, constant.dtype, [&](const Place&) { return bounds_of(constant); });
}

void PaddingPass::visit(Step& step, std::span<Fact> outputs) {
  std::vector<const Fact*> inputs;
  for (std::size_t input = 0; input < step.input_count(); ++input) {
    if (step.has(input)) inputs.push_back(&step.fact(input));
  }
  if (std::ranges::any_of(inputs, [](const Fact* input) { return !!input->flaw; })) return;
  std::string reason = std::ranges::any_of(inputs, &Fact::counts_rows)
                           ? "computes with the length, which the padding changes"
                           : kLeaks;
  bool refused = true;
  try {
    apply_rule({step, outputs, *this}, inputs);
    refused = false;
  } catch (const Refusal& refusal) {
    reason = refusal.what();
  } catch (const std::out_of_range&) {
    reason = "has inputs of ranks that do not fit it";
  }
  // What a node makes of values that the padding does not reach is the same in both runs.
  refused &= std::ranges::any_of(inputs, &Fact::involves_batch);
  for (Fact& output : outputs) {
    if (refused || output.flaw) output.flaw = step.flaw(reason);
  }
}

void PaddingPass::describe(Fact& fact, DType dtype, const BoundsAt& bounds_at) {
  if (!fact.shape || padded_axes(*fact.shape).size() > kMaxPaddedAxes) return;
  const auto listed = listed_bounds(fact);
  Contents contents{dtype, {}};
  for (const Place& place : places_in(*fact.shape)) {
    const Bounds bounds = rounded(listed ? *listed : bounds_at(place), dtype);
    input_limit_ = std::min(input_limit_, input_limit_for_type(bounds, dtype));
    contents.regions.push_back(bounds);
  }
  fact.contents = std::make_shared<const Contents>(std::move(contents));
}

bool PaddingPass::ensure_gap(const Bounds& a, const Bounds& b, double margin) {
  const double limit = input_limit_for_gap(a, b, margin);
  if (limit >= 1) input_limit_ = std::min(input_limit_, limit);
  return limit >= 1;
}

DType PaddedStep::dtype(std::size_t input) const {
  const auto& contents = node.fact(input).contents;
  return contents ? contents->dtype : DType::undefined;
}

Bounds PaddedStep::at(std::size_t input, const Place& place) const {
  const auto& contents = node.fact(input).contents;
  if (!contents) return Bounds::anything();
  const Sizes& sizes = shape(input);
  std::size_t index = 0;
  for (const int axis : padded_axes(sizes)) {
    const Region region = place.at(place.size() + axis - sizes.size());
    index = index * std::size(kRegions) + static_cast<std::size_t>(region);
  }
  return contents->regions.at(index);
}

Bounds PaddedStep::everywhere(std::size_t input) const {
  const auto& contents = node.fact(input).contents;
  if (!contents) return Bounds::anything();
  Bounds all = contents->regions.front();
  for (const Bounds& region : contents->regions) all = either(all, region);
  return all;
}

Bounds PaddedStep::in_order(std::size_t input, const Place& place) const {
  const auto from = padded_axes(shape(input));
  const auto to = padded_axes(output_shape());
  if (from.size() != to.size()) return everywhere(input);
  Place own(shape(input).size(), Region::real);
  for (std::size_t index = 0; index < from.size(); ++index) own[from[index]] = place.at(to[index]);
  return at(input, own);
}

Bounds PaddedStep::position(Region region) const {
  const auto last = static_cast<double>(pass.largest_size() - 1);
  if (region == Region::padded) return {.low = 1, .high = last, .past_length = Interval{0, last}};
  return {.high = region == Region::first ? 0 : last, .past_length = Interval{-last - 1, -1}};
}

void PaddedStep::give(DType type, const BoundsAt& bounds_at, std::size_t output) const {
  if (output < outputs.size()) pass.describe(outputs[output], type, bounds_at);
}

void PaddedStep::accept() const {
  for (std::size_t input = 0; input < node.input_count(); ++input) {
    if (node.has(input) && !has_plain_axes(node.fact(input))) throw Refusal(kLeaks);
  }
  if (!has_plain_axes(outputs.front())) throw Refusal(kLeaks);
  outputs.front().flaw = nullptr;
}

}  // namespace ortlane::rows::padding
