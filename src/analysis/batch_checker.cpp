#include "analysis/batch_checker.h"

#include <algorithm>

#include "core/text.h"

namespace ortlane::analysis {
namespace {

using ir::InferenceContext;
using ir::SymDim;
using ir::ValueInfo;

/// Flags each use of the batch that the node's rule has not accounted for. Returns whether the
/// outputs must have rows.
bool check_inputs(InferenceContext& ctx) {
  const bool folded = std::ranges::all_of(
      ctx.outputs(), [](const ValueInfo& output) { return output.elements.has_value(); });
  const ValueInfo* with_rows = nullptr;
  for (std::size_t index = 0; index < ctx.input_count(); ++index) {
    if (!ctx.has(index) || ctx.use(index).values_ignored) continue;
    const ValueInfo& input = ctx.info(index);
    if (input.counts_rows() && !ctx.use(index).as_sizes && !folded) {
      ctx.flag("makes values that depend on the batch size");
    }
    if (!input.row_axis()) continue;
    if (!ctx.use(index).by_row) {
      ctx.flag(format("applies its input {}, which has rows, to all rows", index));
    }
    if (with_rows != nullptr && with_rows->batch.outer != input.batch.outer) {
      ctx.flag(InferenceContext::kMisaligned);
    }
    with_rows = &input;
  }
  return with_rows != nullptr;
}

/// Empty for an output that has its rows on one axis, or rightly has none.
std::string_view fault_of_output(const ValueInfo& output, bool needs_rows) {
  if (!output.shape) return "has an output that cannot be followed";
  int power = 0;
  for (const SymDim& size : *output.shape) power += size.batch_power();
  if (power > 1) return "pairs each row with every other";
  return power == 0 && needs_rows ? InferenceContext::kAcross : "";
}

/// In row r, an index is `stride` * r plus an offset that is at least 0 and below `bound`.
struct IndexRange {
  SymDim stride;
  SymDim bound;
};

/// The annotation of a tensor of indices, whose shape can be trusted even if it has a diagnostic.
/// One range holds for all elements. Several hold in turn along the last axis. With none, the
/// elements are not known.
using IndexRanges = std::vector<IndexRange>;

const IndexRanges* ranges_of(const ValueInfo* value) {
  return value != nullptr ? std::any_cast<IndexRanges>(&value->batch.annotation) : nullptr;
}

const IndexRange* only_range(const InferenceContext& ctx, std::size_t input) {
  const IndexRanges* ranges = ctx.has(input) ? ranges_of(&ctx.info(input)) : nullptr;
  return ranges != nullptr && ranges->size() == 1 ? &ranges->front() : nullptr;
}

/// The one element of an input that has no diagnostic, if that element is a known size.
std::optional<SymDim> only_size(const InferenceContext& ctx, std::size_t input) {
  if (!ctx.has(input) || ctx.info(input).batch.diagnostic) return std::nullopt;
  const auto& elements = ctx.info(input).elements;
  const bool is_size = elements && elements->size() == 1 && elements->front().is_size();
  return is_size ? elements->front().exact : std::nullopt;
}

std::optional<IndexRanges> ranges_of_range(const InferenceContext& ctx) {
  const auto limit = only_size(ctx, 1);
  if (only_size(ctx, 0) != 0 || only_size(ctx, 2) != 1 || !limit) return std::nullopt;
  if (limit == SymDim::batch()) return IndexRanges{{1, 1}};
  return limit->has_batch() ? std::nullopt : std::optional(IndexRanges{{0, *limit}});
}

IndexRanges ranges_of_arithmetic(const InferenceContext& ctx) {
  for (const std::size_t side : {0, 1}) {
    const IndexRange* row = only_range(ctx, side);
    if (row == nullptr || row->bound != 1) continue;
    const IndexRange* offset = only_range(ctx, 1 - side);
    if (ctx.op() == "Add" && offset && offset->stride == 0) return {{row->stride, offset->bound}};
    const auto factor = only_size(ctx, 1 - side);
    if (ctx.op() == "Mul" && row->stride == 1 && factor && !factor->has_batch()) {
      return {{*factor, 1}};
    }
  }
  return {};
}

/// Of a node's first output, if the node only computes or moves indices.
std::optional<IndexRanges> follow_indices(InferenceContext& ctx) {
  const ir::Node& node = ctx.node();
  const ValueInfo& output = ctx.outputs().front();
  if (output.dtype != DType::int64 || !output.shape) return std::nullopt;
  if (node.is("Range")) return ranges_of_range(ctx);
  const auto is_followed = [](const ValueInfo* input) {
    return input == nullptr || !input->batch.diagnostic || ranges_of(input) != nullptr;
  };
  if (output.batch.diagnostic || !std::ranges::all_of(ctx.inputs(), is_followed)) return {};
  if (node.is("Add Mul") && ctx.input_count() == 2) return ranges_of_arithmetic(ctx);
  if (node.is("Cast Expand Reshape Slice Squeeze Unsqueeze") && only_range(ctx, 0) != nullptr) {
    return IndexRanges{*only_range(ctx, 0)};
  }
  if (!node.is("Concat") ||
      ir::axis_index(ctx.integer("axis", 1), output.rank()) + 1 != output.rank()) {
    return std::nullopt;
  }
  IndexRanges coordinates;
  for (std::size_t input = 0; input < ctx.input_count(); ++input) {
    if (only_range(ctx, input) == nullptr || ctx.shared_shape(input).back() != 1) return {};
    coordinates.push_back(*only_range(ctx, input));
  }
  return coordinates;
}

}  // namespace

void BatchChecker::visit_node(InferenceContext& ctx) {
  ++order_;
  // What a node makes of values that do not depend on the batch does not depend on it either.
  const bool involved = std::ranges::any_of(
      ctx.inputs(), [](const ValueInfo* input) { return input && input->involves_batch(); });
  if (involved && !ctx.failure().empty()) ctx.flag(ctx.failure());
  const bool needs_rows = ctx.failure().empty() && check_inputs(ctx);
  for (ValueInfo& output : ctx.outputs()) {
    if (!ctx.flagged().empty()) {
      output.batch.diagnostic = diagnose(ctx, ctx.flagged());
    } else if (const auto fault = fault_of_output(output, needs_rows); involved && !fault.empty()) {
      output.batch.inherit(diagnose(ctx, fault));
    }
  }
  conclude(ctx);
}

void BatchChecker::conclude(InferenceContext& ctx) {
  for (ValueInfo& output : ctx.outputs()) {
    for (const ValueInfo* input : ctx.inputs()) {
      if (input != nullptr) output.batch.inherit(input->batch.diagnostic);
    }
  }
}

ValueInfo BatchChecker::visit_opaque(const ir::Graph& graph, const ir::Node& node,
                                     std::string_view reason) {
  ++order_;
  return {.batch = {.diagnostic = diagnose(describe(graph, node) + place_, reason)}};
}

void BatchChecker::enter_stage(std::string place) {
  place_ = std::move(place);
  ++order_;
}

std::shared_ptr<const ir::Diagnostic> BatchChecker::diagnose(std::string subject,
                                                             std::string_view reason) const {
  return std::make_shared<const ir::Diagnostic>(ir::Diagnostic{
      .subject = std::move(subject), .reason = std::string(reason), .order = order_});
}

std::shared_ptr<const ir::Diagnostic> BatchChecker::diagnose(const InferenceContext& ctx,
                                                             std::string_view reason) const {
  return diagnose(describe(ctx.graph(), ctx.node()) + place_, reason);
}

/// The numbers of the rows keep their diagnostic, so any other use of them is refused.
void RowIndexChecker::conclude(InferenceContext& ctx) {
  if (ctx.output_count() != 1 || !ctx.failure().empty()) return BatchChecker::conclude(ctx);
  ir::BatchAxisInfo& result = ctx.outputs().front().batch;
  if (ctx.node().is("Shape Size") && ctx.input_count() == 1 && ranges_of(&ctx.info(0))) return;
  if (ctx.node().is("Gather GatherND ScatterND") && stays_in_rows(ctx)) {
    result.diagnostic = nullptr;
    return;
  }
  if (auto ranges = follow_indices(ctx)) result.annotation = std::move(*ranges);
  BatchChecker::conclude(ctx);
}

/// Whether the indices of each row address only that row's part of the data.
bool RowIndexChecker::stays_in_rows(InferenceContext& ctx) {
  const ValueInfo& data = ctx.info(0);
  const IndexRanges* ranges = ctx.has(1) ? ranges_of(&ctx.info(1)) : nullptr;
  if (ranges == nullptr || ranges->empty() || !ctx.info(1).row_axis() || data.batch.diagnostic ||
      data.row_axis() != 0 || data.batch.outer != 1) {
    return false;
  }
  const ValueInfo& indices = ctx.info(1);
  const auto& [stride, bound] = ranges->front();
  if (data.shape->front().over(SymDim::batch()) != stride) return false;
  if (ctx.op() == "Gather") {
    return ctx.only_crosses() && ctx.node().integer("axis", 0) == 0 && ranges->size() == 1 &&
           ensure_at_most(bound, stride);
  }
  if (indices.shape->back() != std::ssize(*ranges) || ranges->size() > data.rank()) return false;
  if (ctx.op() == "GatherND") {
    if (!ctx.only_crosses() || ctx.node().integer("batch_dims", 0) != 0) return false;
  } else {
    const ValueInfo& updates = ctx.info(2);
    const ir::SymShape wanted = ir::joined(ir::part(*indices.shape, 0, indices.rank() - 1),
                                           ir::part(*data.shape, ranges->size()));
    if (updates.batch.diagnostic || updates.shape != wanted) return false;
    if (updates.batch.outer != indices.batch.outer) return false;
  }
  for (std::size_t axis = 1; axis < ranges->size(); ++axis) {
    const IndexRange& range = (*ranges)[axis];
    if (range.stride != 0 || !ensure_at_most(range.bound, (*data.shape)[axis])) return false;
  }
  return ensure_at_most(bound, stride);
}

bool RowIndexChecker::ensure_at_most(const SymDim& size, const SymDim& limit) {
  if (size == limit || limit.minus(size)) return true;
  const auto smaller = in_feed_axes(size);
  const auto larger = in_feed_axes(limit);
  if (!smaller || !larger || (size.constant() && limit.constant())) return false;
  conditions_.push_back({*smaller, *larger});
  return true;
}

std::optional<AxisSum> RowIndexChecker::in_feed_axes(const SymDim& size) const {
  const auto symbol = size.as_sum();
  if (!symbol || symbol->offset > INT32_MAX) return std::nullopt;
  AxisSum sum{.constant = symbol->offset};
  for (std::size_t feed = 0; feed < feeds_.size(); ++feed) {
    for (std::size_t axis = 0; axis < feeds_[feed].rank(); ++axis) {
      const auto own = (*feeds_[feed].shape)[axis].as_sum();
      if (!own || own->unknowns[0] == 0) continue;
      sum.axes.insert(sum.axes.end(), std::ranges::count(symbol->unknowns, own->unknowns[0]),
                      {feed, static_cast<int>(axis)});
    }
  }
  const auto unknowns = std::ssize(symbol->unknowns) - std::ranges::count(symbol->unknowns, 0U);
  return std::ssize(sum.axes) == unknowns ? std::optional(sum) : std::nullopt;
}

}  // namespace ortlane::analysis
