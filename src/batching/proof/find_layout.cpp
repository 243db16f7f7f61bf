#include "batching/proof/find_layout.h"

#include <algorithm>
#include <set>

#include "batching/proof/proof.h"
#include "core/text.h"

namespace ortlane {
namespace {

using ir::ValueInfo;
using proof::RowProof;

[[noreturn]] void refuse(const std::string& refusal) {
  fail(ErrorCode::unsupported,
       "max_batch could change this model's answers: {}. If the rows are on other axes, state them "
       "in batch_axis. If you know them to be independent, assume_independent_rows overrules this.",
       refusal);
}

void require_cuttable(std::string_view role, const Port& port) {
  if (proof::can_be_cut(port)) return;
  fail(
      ErrorCode::unsupported,
      "max_batch cannot be used: {} {} is {}, and only tensors of strings or of 8 bits or more can "
      "be cut into rows. Leave max_batch out, or say in batch_axis that it has no rows.",
      role, quote(port.name), describe(port));
}

/// Whether the graphs show where an output has its rows, or that it has none.
bool is_proven(const ValueInfo& info) {
  return !info.batch.diagnostic && !info.counts_rows() && info.row_axis() == info.plain_row_axis();
}

/// Follows `batch_axis`, then the graphs. Where `guesses`, it takes hints for the rest.
RowLayout layout_of(const RowProof& found_rows, const Signature& signature, const Options& options,
                    bool guesses) {
  RowLayout layout{.feeds = found_rows.feeds,
                   .outputs = {},
                   .fixed_rows = found_rows.trace.fixed_rows,
                   .conditions = found_rows.trace.conditions};
  for (std::size_t index = 0; index < signature.outputs.size(); ++index) {
    const Port& port = signature.outputs[index];
    const ValueInfo& info = found_rows.trace.outputs[index];
    const auto stated = options.batch_axis.find(port.name);
    std::optional<int> axis = info.plain_row_axis();
    bool known = is_proven(info);
    if (stated != options.batch_axis.end() && (guesses || known)) {
      axis = stated->second;
      known = true;
    } else if (!known && guesses) {
      if (!axis && (!info.shape || layout.fixed_rows == 1)) {
        axis = proof::hinted_axis(port, signature, layout.feeds, layout.fixed_rows);
      }
      known = axis.has_value();
    }
    if (axis && !proof::can_be_cut(port)) known = false;
    layout.outputs.push_back(known ? axis : std::nullopt);
    layout.unsplittable.push_back(!known);
  }
  return layout;
}

void give_up_on(RowLayout& layout, std::size_t output) {
  layout.outputs[output].reset();
  layout.unsplittable[output] = true;
}

/// Holds the runs against what the graphs have shown.
void confirm(RowLayout& layout, proof::BatchProbe& probe, const Signature& signature) {
  for (std::size_t index = 0; index < layout.outputs.size(); ++index) {
    if (layout.unsplittable[index]) continue;
    const auto axis = layout.outputs[index];
    const bool fits = !axis || std::ranges::count(probe.axes_of(index), *axis) > 0;
    if (fits && probe.is_steady(index, axis)) continue;
    const std::string name = quote(signature.outputs[index].name);
    if (signature.is_listed(index)) {
      refuse(
          fits ? format("in a trial, output {} changed with the other rows of the batch", name)
               : format("in a trial, output {} had no entry for each row on axis {}", name, *axis));
    }
    give_up_on(layout, index);
  }
}

/// Without a proof, the runs know better than the hints where the outputs have their rows.
void correct(RowLayout& layout, proof::BatchProbe& probe, const RowProof& found_rows,
             const Signature& signature, const Options& options) {
  for (std::size_t index = 0; index < layout.outputs.size(); ++index) {
    const Port& port = signature.outputs[index];
    auto& axis = layout.outputs[index];
    const std::vector<int> found = probe.axes_of(index);
    if (axis && std::ranges::count(found, *axis) > 0) continue;
    if (options.batch_axis.contains(port.name)) {
      if (!axis) continue;
      fail(ErrorCode::unsupported,
           "max_batch cannot be used: in a trial, output {} had no entry for each row on axis {}. "
           "Correct that in batch_axis.",
           quote(port.name), *axis);
    }
    if (!found_rows.trace.outputs[index].involves_batch()) continue;
    give_up_on(layout, index);
    if (found.empty() || !proof::can_be_cut(port)) continue;
    axis = found.front();
    layout.unsplittable[index] = false;
  }
}

RowProof prove_for_batching(const StageGraph& stage_graph, const Options& options) {
  const Signature& signature = stage_graph.signature();
  proof::check_batch_axes(signature, options);
  auto found_rows = proof::prove_rows(stage_graph, options);
  if (!found_rows) {
    std::vector<std::string> inputs;
    for (const Port& port : signature.inputs) {
      inputs.push_back(format("{} is {}", quote(port.name), describe(port)));
    }
    fail(
        ErrorCode::unsupported,
        "max_batch cannot be used: no input is a tensor with an axis for rows{}{}. Leave max_batch "
        "out, or state the axis in batch_axis.",
        inputs.empty() ? "" : ": ", join(inputs));
  }
  for (std::size_t index = 0; index < signature.feed_count(); ++index) {
    if (found_rows->feeds[index]) require_cuttable("input", signature.feed(index));
  }
  for (std::size_t index = 0; signature.is_listed(index); ++index) {
    const Port& port = signature.outputs[index];
    const auto stated = options.batch_axis.find(port.name);
    const bool has_none = stated != options.batch_axis.end() && !stated->second;
    if (found_rows->trace.outputs[index].involves_batch() && !has_none) {
      require_cuttable("output", port);
    }
  }
  return std::move(*found_rows);
}

}  // namespace

RowLayout find_row_layout(const StageGraph& stage_graph, Runner& runner, const Options& options,
                          std::vector<std::string>& notices) {
  const Signature& signature = stage_graph.signature();
  const RowProof found_rows = prove_for_batching(stage_graph, options);
  const bool needs_proof = !options.assume_independent_rows && found_rows.trace.fixed_rows != 1;
  if (needs_proof && !found_rows.refusal.empty()) refuse(found_rows.refusal);
  RowLayout layout = layout_of(found_rows, signature, options, !needs_proof);
  if (!needs_proof && found_rows.refusal.empty() && signature.unlisted_outputs == 0) return layout;

  proof::BatchProbe probe(stage_graph, runner, layout);
  if (!probe.failure()) {
    needs_proof ? confirm(layout, probe, signature)
                : correct(layout, probe, found_rows, signature, options);
  } else if (needs_proof && probe.fails_only_together()) {
    refuse(
        format("a trial ran with one row, and failed with several ({})", probe.failure()->what()));
  } else {
    notices.push_back(format("No trial of batching could run, so {}. The trial failed with: {}",
                             needs_proof ? "only the graph shows that rows are independent"
                                         : "the batch axes are unchecked",
                             probe.failure()->what()));
  }
  for (std::size_t index = 0; signature.is_listed(index); ++index) {
    if (!layout.unsplittable[index]) continue;
    const std::string name = quote(signature.outputs[index].name);
    if (!options.assume_independent_rows) refuse(format("output {} has no axis for rows", name));
    notices.push_back(format("Output {} has no axis for rows, so calls for it run alone.", name));
  }
  return layout;
}

proof::Axes find_output_axes(const StageGraph& stage_graph, proof::Axes feed_axes) {
  const Signature& signature = stage_graph.signature();
  std::set<std::string> names;
  for (std::size_t feed = 0; feed < feed_axes.size(); ++feed) {
    const auto& shape = signature.feed(feed).shape;
    auto& axis = feed_axes[feed];
    if (!axis || !shape) continue;
    if (*axis >= std::ssize(*shape)) {
      axis.reset();
    } else if (const std::string& name = (*shape)[*axis].name; !name.empty()) {
      names.insert(name);
    }
  }
  const proof::BatchTrace trace = proof::trace_stage_graph(stage_graph, feed_axes);
  proof::Axes axes;
  for (const Port& port : signature.outputs) {
    const ValueInfo& info = trace.outputs[axes.size()];
    auto& axis = axes.emplace_back(info.plain_row_axis());
    if (axis || !info.batch.diagnostic || !port.shape) continue;
    const auto named = std::ranges::find_if(
        *port.shape, [&](const Dimension& dimension) { return names.contains(dimension.name); });
    if (named != port.shape->end()) axis = static_cast<int>(named - port.shape->begin());
  }
  return axes;
}

std::optional<RowLayout> guess_row_layout(const StageGraph& stage_graph, const Options& options) {
  const Signature& signature = stage_graph.signature();
  proof::check_batch_axes(signature, options);
  const auto found_rows = proof::prove_rows(stage_graph, options);
  if (!found_rows) return std::nullopt;
  for (std::size_t index = 0; index < signature.feed_count(); ++index) {
    if (found_rows->feeds[index] && !proof::can_be_cut(signature.feed(index))) return std::nullopt;
  }
  return layout_of(*found_rows, signature, options, true);
}

}  // namespace ortlane
