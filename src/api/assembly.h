#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "schedule/route.h"
#include "schedule/sequencer.h"

namespace ortlane {

/// Everything that runs one circuit, put together once from the options, and freed by `close`.
class Assembly {
 public:
  /// `budget` is for the circuit's own device. It may add notices to `facts`.
  Assembly(StageGraph stage_graph, std::optional<Reference> reference,
           const std::shared_ptr<MemoryBudget>& budget, const Options& options, Report& facts);

  const StageGraph& stage_graph() const { return stage_graph_; }
  const std::optional<Reference>& reference() const { return reference_; }
  const Arrangement& arrangement() const { return arrangement_; }
  const TensorCopier& copier() const { return copier_; }
  const Route& route() const { return *route_; }
  /// Null without the option `verify`.
  Verifier* verifier() const { return verifier_.get(); }
  std::vector<Value> run(const Request& request) const {
    return verifier_ ? verifier_->run(request) : route_->runner().run(request);
  }
  /// Both are null without the option `state`.
  const std::shared_ptr<const StatePorts>& state_ports() const { return state_ports_; }
  Sequencer* sequencer() const { return sequencer_.get(); }

  void list_crews(std::vector<std::shared_ptr<Crew>>& crews) const;
  void count(Stats& stats) const;
  void describe(Report& report) const;
  void trim(TrimOptions options) const;

 private:
  StageGraph stage_graph_;
  std::optional<Reference> reference_;
  DeviceContexts contexts_;
  TensorCopier copier_;
  Arrangement arrangement_;
  std::unique_ptr<Route> route_;
  std::unique_ptr<Verifier> verifier_;
  std::shared_ptr<const StatePorts> state_ports_;
  std::unique_ptr<Sequencer> sequencer_;
};

/// Adds those that the report does not have yet.
void add_new_fallbacks(std::vector<Fallback> fallbacks, Report& report);

}  // namespace ortlane
