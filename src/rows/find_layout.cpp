#include "rows/find_layout.h"

#include <algorithm>

#include "core/text.h"
#include "rows/analysis.h"
#include "rows/hints.h"
#include "rows/probe.h"

namespace ortlane {
namespace {

using rows::Analysis;

[[noreturn]] void refuse(const std::string& objection) {
  fail(ErrorCode::unsupported,
       "max_batch could change this model's answers: {}. If the rows are on other axes, state them "
       "in batch_axis. If you know them to be independent, assume_independent_rows overrules this.",
       objection);
}

void require_cuttable(std::string_view role, const Port& port) {
  if (rows::can_be_cut(port)) return;
  fail(
      ErrorCode::unsupported,
      "max_batch cannot be used: {} {} is {}, and only tensors of strings or of 8 bits or more can "
      "be cut into rows. Leave max_batch out, or say in batch_axis that it has no rows.",
      role, quote(port.name), describe(port));
}

/// Whether the graphs show where an output has its rows, or that it has none.
bool is_proven(const rows::Fact& fact) {
  return !fact.flaw && !fact.counts_rows() && fact.row_axis() == fact.plain_row_axis();
}

/// Follows `batch_axis`, then the graphs. Where `guesses`, it takes hints for the rest.
RowLayout layout_of(const Analysis& analysis, const Signature& signature, const Options& options,
                    bool guesses) {
  RowLayout layout{.feeds = analysis.feeds, .outputs = {}, .fixed_rows = analysis.trace.fixed_rows};
  for (std::size_t index = 0; index < signature.outputs.size(); ++index) {
    const Port& port = signature.outputs[index];
    const rows::Fact& fact = analysis.trace.outputs[index];
    const auto stated = options.batch_axis.find(port.name);
    std::optional<int> axis = fact.plain_row_axis();
    bool known = is_proven(fact);
    if (stated != options.batch_axis.end() && (guesses || known)) {
      axis = stated->second;
      known = true;
    } else if (!known && guesses) {
      if (!axis && (!fact.shape || layout.fixed_rows == 1)) {
        axis = rows::hinted_axis(port, signature, layout.feeds, layout.fixed_rows);
      }
      known = axis.has_value();
    }
    if (axis && !rows::can_be_cut(port)) known = false;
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
void confirm(RowLayout& layout, rows::Probe& probe, const Signature& signature) {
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
void correct(RowLayout& layout, rows::Probe& probe, const Analysis& analysis,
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
    if (!analysis.trace.outputs[index].involves_batch()) continue;
    give_up_on(layout, index);
    if (found.empty() || !rows::can_be_cut(port)) continue;
    axis = found.front();
    layout.unsplittable[index] = false;
  }
}

Analysis analyse_for_batching(const StageGraph& stage_graph, const Options& options) {
  const Signature& signature = stage_graph.signature();
  rows::check_batch_axes(signature, options);
  auto analysis = rows::analyse(stage_graph, options);
  if (!analysis) {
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
    if (analysis->feeds[index]) require_cuttable("input", signature.feed(index));
  }
  for (std::size_t index = 0; signature.is_listed(index); ++index) {
    const Port& port = signature.outputs[index];
    const auto stated = options.batch_axis.find(port.name);
    const bool has_none = stated != options.batch_axis.end() && !stated->second;
    if (analysis->trace.outputs[index].involves_batch() && !has_none) {
      require_cuttable("output", port);
    }
  }
  return std::move(*analysis);
}

}  // namespace

RowLayout find_row_layout(const StageGraph& stage_graph, Runner& runner, const Options& options,
                          std::vector<std::string>& notices) {
  const Signature& signature = stage_graph.signature();
  const Analysis analysis = analyse_for_batching(stage_graph, options);
  const bool needs_proof = !options.assume_independent_rows && analysis.trace.fixed_rows != 1;
  if (needs_proof && !analysis.objection.empty()) refuse(analysis.objection);
  RowLayout layout = layout_of(analysis, signature, options, !needs_proof);
  if (!needs_proof && analysis.objection.empty() && signature.unlisted_outputs == 0) return layout;

  rows::Probe probe(stage_graph, runner, layout);
  if (!probe.failure()) {
    needs_proof ? confirm(layout, probe, signature)
                : correct(layout, probe, analysis, signature, options);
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

std::optional<RowLayout> guess_row_layout(const StageGraph& stage_graph, const Options& options) {
  const Signature& signature = stage_graph.signature();
  rows::check_batch_axes(signature, options);
  const auto analysis = rows::analyse(stage_graph, options);
  if (!analysis) return std::nullopt;
  for (std::size_t index = 0; index < signature.feed_count(); ++index) {
    if (analysis->feeds[index] && !rows::can_be_cut(signature.feed(index))) return std::nullopt;
  }
  return layout_of(*analysis, signature, options, true);
}

}  // namespace ortlane
