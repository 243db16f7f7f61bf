#include "rows/step.h"

#include <algorithm>

#include "core/text.h"

namespace ortlane::rows {
namespace {

constexpr std::string_view kAcross = "computes across the rows";
constexpr std::string_view kByPlace = "treats each row by its place in the batch";
constexpr std::string_view kMisaligned = "lines up values whose rows are arranged differently";

}  // namespace

Step::Step(const onnx::Node& node, std::vector<const Fact*> inputs, const Setting& setting)
    : node_(node),
      setting_(setting),
      inputs_(std::move(inputs)),
      uses_(inputs_.size()),
      outputs_(node.outputs.size()) {}

std::vector<Fact> Step::apply(Rule rule, const onnx::Node& node, std::vector<const Fact*> inputs,
                              const Setting& setting) {
  Step step(node, std::move(inputs), setting);
  const bool involved = std::ranges::any_of(
      step.inputs_, [](const Fact* input) { return input != nullptr && input->involves_batch(); });
  const auto give_up = [&](std::string_view reason) {
    std::ranges::fill(step.outputs_, Fact{});
    // What a node makes of values that owe nothing to the batch owes it nothing either.
    if (involved) step.flag(reason);
  };
  try {
    rule(step);
    const bool needs_rows = step.check_inputs();
    for (Fact& output : step.outputs_) {
      if (involved) step.check_output(output, needs_rows);
    }
  } catch (const Refusal& refusal) {
    give_up(refusal.what());
  } catch (const std::out_of_range&) {
    give_up("has inputs of ranks that do not fit it");
  }
  for (Fact& output : step.outputs_) {
    if (step.flaw_) output.flaw = step.flaw_;
  }
  if (setting.pass != nullptr) setting.pass->visit(step, step.outputs_);
  for (Fact& output : step.outputs_) {
    for (const Fact* input : step.inputs_) {
      if (input != nullptr) output.inherit(input->flaw);
    }
  }
  return std::move(step.outputs_);
}

bool Step::check_inputs() {
  const bool folded =
      std::ranges::all_of(outputs_, [](const Fact& output) { return output.elements.has_value(); });
  const Fact* with_rows = nullptr;
  for (std::size_t index = 0; index < inputs_.size(); ++index) {
    const Fact* input = inputs_[index];
    if (input == nullptr || uses_[index].ignored) continue;
    if (input->counts_rows() && !uses_[index].sizes && !folded) {
      flag("makes values that depend on the batch size");
    }
    if (!input->row_axis()) continue;
    if (!uses_[index].rows)
      flag(format("applies its input {}, which has rows, to all rows", index));
    if (with_rows != nullptr && with_rows->outer != input->outer) flag(kMisaligned);
    with_rows = input;
  }
  return with_rows != nullptr;
}

void Step::check_output(Fact& output, bool needs_rows) const {
  if (!output.shape) return output.inherit(flaw("has an output that cannot be followed"));
  int power = 0;
  for (const Size& size : *output.shape) power += size.batch_power();
  if (power > 1) output.inherit(flaw("pairs each row with every other"));
  if (power == 0 && needs_rows) output.inherit(flaw(kAcross));
}

std::shared_ptr<const Flaw> Step::flaw(std::string_view reason) const {
  return Fact::flawed(format("{}{} {}", describe(node_), setting_.place, reason), setting_.order)
      .flaw;
}

void Step::flag(std::string_view reason) {
  if (!flaw_) flaw_ = flaw(reason);
  only_crosses_ &= reason == kAcross;
}

const Fact& Step::fact(std::size_t input) const {
  if (!has(input)) throw Refusal(format("lacks its input {}", input));
  return *inputs_[input];
}

const Sizes& Step::shared_shape(std::size_t input) const {
  const auto& sizes = fact(input).shape;
  if (!sizes)
    throw Refusal(format("reads {}, whose rank is not known", quote(node_.inputs[input])));
  return *sizes;
}

const Sizes& Step::shape(std::size_t input) {
  const Sizes& sizes = shared_shape(input);
  uses_[input].rows = true;
  return sizes;
}

std::optional<Numbers> Step::elements(std::size_t input) const {
  const Fact& known = fact(input);
  if (known.elements) return known.elements;
  const auto count = known.shape ? listed_count(*known.shape) : std::nullopt;
  return count ? std::optional(Numbers(*count)) : std::nullopt;
}

Numbers Step::numbers(std::size_t input) {
  auto listed = elements(input);
  if (!listed) {
    throw Refusal(format("takes sizes from {}, which is not known", quote(node_.inputs[input])));
  }
  uses_[input].sizes = true;
  return std::move(*listed);
}

const onnx::Attribute* Step::attribute(std::string_view name) const {
  return onnx::find_attribute(node_.attributes, name);
}

std::optional<Shape> Step::integers(std::string_view name, std::size_t input) const {
  const onnx::Attribute* stated = attribute(name);
  if (stated == nullptr && !has(input)) return std::nullopt;
  std::optional<Numbers> listed;
  if (stated == nullptr) listed = elements(input);
  if (stated != nullptr && stated->value) listed = Fact::of(*stated->value).elements;
  if (!listed || !std::ranges::all_of(*listed, [](const Number& n) { return !!n.constant(); })) {
    throw Refusal(format("has no constant {}", name));
  }
  Shape values;
  for (const Number& number : *listed) values.push_back(*number.constant());
  return values;
}

std::int64_t Step::integer(std::string_view name, std::int64_t otherwise) const {
  const auto values = integers(name);
  return values ? values->at(0) : otherwise;
}

std::string_view Step::text(std::string_view name, std::string_view otherwise) const {
  const onnx::Attribute* stated = attribute(name);
  return stated != nullptr ? stated->text : otherwise;
}

bool Step::is_single(std::size_t input) const {
  return !has(input) || (fact(input).shape && listed_count(*fact(input).shape) == 1);
}

void Step::across(const Size& axis) {
  if (axis.has_batch()) flag(kAcross);
}

void Step::across(std::span<const Size> axes) {
  for (const Size& axis : axes) across(axis);
}

Size Step::match(const Size& a, const Size& b) {
  if (a.has_batch() != b.has_batch()) {
    flag(kByPlace);
    return a.has_batch() ? a : b;
  }
  if (a.has_batch() && a != b && a.symbol_count() + b.symbol_count() == 0) flag(kMisaligned);
  return b.symbol_count() < a.symbol_count() ? b : a;
}

Size Step::broadcast(const Size& a, const Size& b) {
  if (a == 1 || b == 1) return a == 1 ? b : a;
  if (a.has_batch() || b.has_batch() || a.constant() || b.constant()) return match(a, b);
  // Either may be 1 in a call, so the result is only known to be a multiple of both.
  if (b.over(a)) return b;
  return a.over(b) ? a : a * Size::stretch();
}

Sizes Step::broadcast(Sizes a, Sizes b) {
  const std::size_t rank = std::max(a.size(), b.size());
  a.insert(a.begin(), rank - a.size(), 1);
  b.insert(b.begin(), rank - b.size(), 1);
  for (std::size_t axis = 0; axis < rank; ++axis) a[axis] = broadcast(a[axis], b[axis]);
  return a;
}

bool Step::is_whole(const Size& axis, const Number& size) const {
  return size.exact == axis || (fixed_rows() > 0 && size.exact == axis.at_batch(fixed_rows()));
}

Fact& Step::give(Sizes sizes, std::size_t output) {
  Fact& given = output < outputs_.size() ? outputs_[output] : spare_output_;
  given = {.shape = std::move(sizes)};
  for (std::size_t index = 0; index < inputs_.size(); ++index) {
    if (uses_[index].rows && inputs_[index]->row_axis()) given.outer = inputs_[index]->outer;
  }
  return given;
}

std::size_t axis_index(std::int64_t axis, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(rank);
  if (axis < -count || axis >= count) throw Refusal(format("has no axis {}", axis));
  return axis < 0 ? axis + count : axis;
}

Sizes part(const Sizes& sizes, std::size_t first, std::size_t last) {
  last = std::min(last, sizes.size());
  return {sizes.begin() + std::min(first, last), sizes.begin() + last};
}

Sizes joined(Sizes first, const Sizes& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace ortlane::rows
