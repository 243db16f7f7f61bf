#include "api/assembly.h"

#include <algorithm>

#include "rows/find_layout.h"

namespace ortlane {

Assembly::Assembly(StageGraph stage_graph, std::optional<Reference> reference,
                   const std::shared_ptr<MemoryBudget>& budget, const Options& options,
                   Report& facts)
    : stage_graph_(std::move(stage_graph)),
      reference_(std::move(reference)),
      contexts_(stage_graph_, budget),
      copier_(contexts_.copier()) {
  Options chosen = options;
  chosen.progress = nullptr;  // It may point into its caller's stack.
  // Some runners are made later, when the working folder may be another.
  if (!options.trace.empty()) chosen.trace = std::filesystem::absolute(options.trace);
  chosen.verify = reference_ ? reference_->share : 0;
  auto runner = contexts_.runner_for(stage_graph_, chosen);
  auto& rows = arrangement_.rows;
  if (options.max_batch > 0) rows = find_row_layout(stage_graph_, *runner, options, facts.notices);
  if (!options.pad.empty()) {
    arrangement_.padding = Padding(
        runner->signature(),
        find_padded_dimensions(stage_graph_, options, rows ? &*rows : nullptr, facts.notices),
        options.pad_values, copier_);
  }
  route_ = std::make_unique<Route>(std::move(runner), stage_graph_.signature(), arrangement_,
                                   copier_, chosen);
  if (reference_) {
    verifier_ = std::make_unique<Verifier>(*reference_, *route_, contexts_, arrangement_, chosen);
  }
  if (options.state.empty()) return;
  state_ports_ =
      std::make_shared<StatePorts>(stage_graph_, route_->signature(), options.state,
                                   rows ? rows : guess_row_layout(stage_graph_, options));
  sequencer_ = std::make_unique<Sequencer>(stage_graph_, contexts_, *route_, arrangement_,
                                           state_ports_, std::move(chosen), verifier_.get());
}

void Assembly::list_crews(std::vector<std::shared_ptr<Crew>>& crews) const {
  route_->list_crews(crews);
  if (sequencer_) sequencer_->list_crews(crews);
}

void Assembly::count(Stats& stats) const {
  route_->runner().count(stats);
  if (sequencer_) sequencer_->count(stats);
  if (verifier_) verifier_->count(stats);
  contexts_.count(stats);
}

void Assembly::describe(Report& report) const {
  route_->runner().describe(report);
  if (verifier_) verifier_->describe(report);
  if (!sequencer_) return;
  Report steps;
  steps.batching = report.batching;
  sequencer_->describe(steps);
  report.batching = std::move(steps.batching);
  std::ranges::move(steps.plans, std::back_inserter(report.plans));
  // What keeps the model from a graph keeps its steps from one too.
  add_new_fallbacks(std::move(steps.fallbacks), report);
}

void add_new_fallbacks(std::vector<Fallback> fallbacks, Report& report) {
  for (Fallback& fallback : fallbacks) {
    const auto repeats = [&](const Fallback& known) {
      return known.subject == fallback.subject && known.reason == fallback.reason;
    };
    if (std::ranges::none_of(report.fallbacks, repeats))
      report.fallbacks.push_back(std::move(fallback));
  }
}

void Assembly::trim(TrimOptions options) const {
  if (sequencer_) sequencer_->trim(options);
  if (verifier_) verifier_->trim();
  route_->runner().trim(options);
}

}  // namespace ortlane
