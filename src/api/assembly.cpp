#include "api/assembly.h"

#include <algorithm>

#include "rows/find_layout.h"

namespace ortlane {

Assembly::Assembly(StageGraph stage_graph, std::optional<Reference> reference,
                   const std::shared_ptr<MemoryBudget>& budget, const Options& options,
                   Report& static_report)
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
  auto& rows = batch_layout_.rows;
  if (options.max_batch > 0)
    rows = find_row_layout(stage_graph_, *runner, options, static_report.notices);
  if (!options.pad.empty()) {
    batch_layout_.padding =
        Padding(runner->signature(),
                find_padded_dimensions(stage_graph_, options, rows ? &*rows : nullptr,
                                       static_report.notices),
                options.pad_values, copier_);
  }
  runner_stack_ = std::make_unique<RunnerStack>(std::move(runner), stage_graph_.signature(),
                                                batch_layout_, copier_, chosen);
  if (reference_) {
    verifier_ =
        std::make_unique<Verifier>(*reference_, *runner_stack_, contexts_, batch_layout_, chosen);
  }
  if (options.state.empty()) return;
  state_ports_ =
      std::make_shared<StatePorts>(stage_graph_, runner_stack_->signature(), options.state,
                                   rows ? rows : guess_row_layout(stage_graph_, options));
  sequence_manager_ =
      std::make_unique<SequenceManager>(stage_graph_, contexts_, *runner_stack_, batch_layout_,
                                        state_ports_, std::move(chosen), verifier_.get());
}

void Assembly::list_pools(std::vector<std::shared_ptr<WorkerPool>>& pools) const {
  runner_stack_->list_pools(pools);
  if (sequence_manager_) sequence_manager_->list_pools(pools);
}

void Assembly::count(Stats& stats) const {
  runner_stack_->runner().count(stats);
  if (sequence_manager_) sequence_manager_->count(stats);
  if (verifier_) verifier_->count(stats);
  contexts_.count(stats);
}

void Assembly::describe(Report& report) const {
  runner_stack_->runner().describe(report);
  if (verifier_) verifier_->describe(report);
  if (!sequence_manager_) return;
  Report steps;
  steps.batching = report.batching;
  sequence_manager_->describe(steps);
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
  if (sequence_manager_) sequence_manager_->trim(options);
  if (verifier_) verifier_->trim();
  runner_stack_->runner().trim(options);
}

}  // namespace ortlane
