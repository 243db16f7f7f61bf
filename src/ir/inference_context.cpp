#include "ir/inference_context.h"

#include <algorithm>

#include "core/text.h"
#include "ir/op_info.h"

namespace ortlane::ir {

InferenceContext::InferenceContext(const Graph& graph, const Node& node,
                                   std::vector<const ValueInfo*> inputs, std::int64_t fixed_rows)
    : graph_(graph),
      node_(node),
      fixed_rows_(fixed_rows),
      inputs_(std::move(inputs)),
      uses_(inputs_.size()),
      outputs_(node.outputs.size()) {
  const OpInfo& op = op_info(node.op);
  try {
    if (op.infer_shapes != nullptr) op.infer_shapes(*this);
    if (op.infer_shapes == nullptr) failure_ = kNoRule;
  } catch (const CannotInfer& failure) {
    failure_ = failure.what();
  } catch (const std::out_of_range&) {
    failure_ = "has inputs of ranks that do not fit it";
  }
  const auto is_constant = [](const ValueInfo* input) { return !input || input->is_constant; };
  for (std::size_t index = 0; index < outputs_.size(); ++index) {
    ValueInfo& output = outputs_[index];
    // A few Gathers can otherwise double the rank again and again.
    if (!failure_.empty() || output.rank() > kMaxListedElements) output = {};
    if (op.infer_type == nullptr) continue;
    output.dtype = op.infer_type(*this, index);
    output.is_constant = !op.has(kRandom) && std::ranges::all_of(inputs_, is_constant);
    if (output.rank() > 1) {
      output.number.reset();
    } else if (output.elements && output.elements->size() == 1 && output.integers()) {
      output.number = static_cast<double>(output.integers()->front());
    }
  }
}

bool InferenceContext::is_single(std::size_t input) const {
  return !has(input) || (info(input).shape && listed_count(*info(input).shape) == 1);
}

const ValueInfo& InferenceContext::info(std::size_t input) const {
  if (!has(input)) throw CannotInfer(format("lacks its input {}", input));
  return *inputs_[input];
}

const SymShape& InferenceContext::shared_shape(std::size_t input) const {
  if (const auto& sizes = info(input).shape) return *sizes;
  throw CannotInfer(
      format("reads {}, whose rank is not known", quote(graph_[node_.input(input)].name)));
}

const SymShape& InferenceContext::shape(std::size_t input) {
  const SymShape& sizes = shared_shape(input);
  uses_[input].by_row = true;
  return sizes;
}

std::optional<SymScalars> InferenceContext::elements(std::size_t input) const {
  const ValueInfo& known = info(input);
  if (known.elements) return known.elements;
  const auto count = known.shape ? listed_count(*known.shape) : std::nullopt;
  return count ? std::optional(SymScalars(*count)) : std::nullopt;
}

SymScalars InferenceContext::scalars(std::size_t input) {
  auto listed = elements(input);
  if (!listed) {
    throw CannotInfer(
        format("takes sizes from {}, which is not known", quote(graph_[node_.input(input)].name)));
  }
  uses_[input].as_sizes = true;
  return std::move(*listed);
}

std::optional<Integers> InferenceContext::integers(std::string_view attribute,
                                                   std::size_t input) const {
  const bool is_attribute = node_.attribute(attribute) != nullptr;
  if (!is_attribute && !has(input)) return std::nullopt;
  auto values = is_attribute ? node_.integers(attribute) : info(input).integers();
  if (values) return values;
  if (!is_attribute && info(input).shape == SymShape{0}) return Integers();
  throw CannotInfer(format("has no constant {}", attribute));
}

std::int64_t InferenceContext::integer(std::string_view attribute, std::int64_t fallback) const {
  const auto values = integers(attribute);
  return values ? values->at(0) : fallback;
}

void InferenceContext::assume_rank(std::size_t rank) {
  if (info(0).shape || info(0).involves_batch()) return;
  assumed_input_ = info(0);
  std::generate_n(std::back_inserter(assumed_input_.shape.emplace()), rank, SymDim::unknown);
  inputs_[0] = &assumed_input_;
}

void InferenceContext::across(const SymDim& axis) {
  if (axis.has_batch()) flag(kAcross);
}

void InferenceContext::across(std::span<const SymDim> axes) {
  for (const SymDim& axis : axes) across(axis);
}

void InferenceContext::flag(std::string_view reason) {
  if (flagged_.empty()) flagged_ = reason;
  only_crosses_ &= reason == kAcross;
}

SymDim InferenceContext::match(const SymDim& a, const SymDim& b) {
  if (a.has_batch() != b.has_batch()) {
    flag("treats each row by its place in the batch");
    return a.has_batch() ? a : b;
  }
  if (a.has_batch() && a != b && a.symbols().empty() && b.symbols().empty()) flag(kMisaligned);
  return b.symbols().size() < a.symbols().size() ? b : a;
}

SymDim InferenceContext::broadcast(const SymDim& a, const SymDim& b) {
  if (a == 1 || b == 1) return a == 1 ? b : a;
  if (a.has_batch() || b.has_batch() || a.constant() || b.constant()) return match(a, b);
  // Either may be 1 in a call, so the result is only known to be a multiple of both.
  if (b.over(a)) return b;
  return a.over(b) ? a : a * SymDim::broadcast_factor();
}

SymShape InferenceContext::broadcast(SymShape a, SymShape b) {
  const std::size_t rank = std::max(a.size(), b.size());
  a.insert(a.begin(), rank - a.size(), 1);
  b.insert(b.begin(), rank - b.size(), 1);
  for (std::size_t axis = 0; axis < rank; ++axis) a[axis] = broadcast(a[axis], b[axis]);
  return a;
}

bool InferenceContext::is_whole(const SymDim& axis, const SymScalar& size) const {
  return size.exact == axis || (fixed_rows_ > 0 && size.exact == axis.at_batch(fixed_rows_));
}

ValueInfo& InferenceContext::set_output(SymShape shape, std::size_t output) {
  ValueInfo& result = output < outputs_.size() ? outputs_[output] : spare_output_;
  result = {.shape = std::move(shape)};
  for (std::size_t index = 0; index < inputs_.size(); ++index) {
    if (uses_[index].by_row && info(index).row_axis()) result.batch.outer = info(index).batch.outer;
  }
  return result;
}

std::size_t axis_index(std::int64_t axis, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(rank);
  if (axis < -count || axis >= count) throw CannotInfer(format("has no axis {}", axis));
  return axis < 0 ? axis + count : axis;
}

}  // namespace ortlane::ir
