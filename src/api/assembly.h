#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "batching/runner_stack.h"
#include "sequence/sequence_manager.h"

namespace ortlane {

/// Everything that runs one circuit, put together once from the options, and freed by `close`.
class Assembly {
 public:
  /// `budget` is for the circuit's own device. It may add notices to `static_report`.
  Assembly(StageGraph stage_graph, std::optional<Reference> reference,
           const std::shared_ptr<MemoryBudget>& budget, const Options& options,
           Report& static_report);

  const StageGraph& stage_graph() const { return stage_graph_; }
  const std::optional<Reference>& reference() const { return reference_; }
  const BatchLayout& batch_layout() const { return batch_layout_; }
  const TensorCopier& copier() const { return copier_; }
  const RunnerStack& runner_stack() const { return *runner_stack_; }
  /// Null without the option `verify`.
  Verifier* verifier() const { return verifier_.get(); }
  std::vector<Value> run(const Request& request) const {
    return verifier_ ? verifier_->run(request) : runner_stack_->runner().run(request);
  }
  /// Both are null without the option `state`.
  const std::shared_ptr<const StatePorts>& state_ports() const { return state_ports_; }
  SequenceManager* sequence_manager() const { return sequence_manager_.get(); }

  void list_pools(std::vector<std::shared_ptr<WorkerPool>>& pools) const;
  void count(Stats& stats) const;
  void describe(Report& report) const;
  void trim(TrimOptions options) const;

 private:
  StageGraph stage_graph_;
  std::optional<Reference> reference_;
  DeviceContexts contexts_;
  TensorCopier copier_;
  BatchLayout batch_layout_;
  std::unique_ptr<RunnerStack> runner_stack_;
  std::unique_ptr<Verifier> verifier_;
  std::shared_ptr<const StatePorts> state_ports_;
  std::unique_ptr<SequenceManager> sequence_manager_;
};

/// Adds those that the report does not have yet.
void add_new_fallbacks(std::vector<Fallback> fallbacks, Report& report);

}  // namespace ortlane
