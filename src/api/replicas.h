#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "batching/runner_stack.h"
#include "core/counters.h"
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

/// A circuit that is on its device, and what a replica is made from.
struct ReplicaSpec {
  StageGraph stage_graph;
  std::shared_ptr<MemoryBudget> budget;  ///< For the circuit's own device.
  Report static_report;                  ///< The part of the report that never changes.
  std::optional<Reference> reference{};
};

/// One copy of a model. Only `assembly` goes when the model closes.
struct Replica {
  Replica(ReplicaSpec loaded, const Options& options);
  void warm_up(const Inputs& inputs, const RunOptions& options) const;

  std::shared_ptr<MemoryBudget> budget;
  Report static_report;
  std::unique_ptr<Assembly> assembly;
  std::shared_ptr<const StatePorts> state_ports;  ///< Null without the option `state`.
  Location location;
  std::atomic<int> load = 0;  ///< Requests that wait or run here.
  Counter requests;
};

/// A model's replicas, one or more, and the choice among them. Any thread may call.
class Replicas {
 public:
  Replicas(std::vector<ReplicaSpec> loaded, const Options& options);

  auto begin() const { return all_.begin(); }
  auto end() const { return all_.end(); }
  const Replica& first() const { return all_.front(); }
  std::size_t size() const { return all_.size(); }

  /// The device that a call's tensors or stream tie it to, if any. Throws if it has no replica.
  std::optional<Location> device_affinity(const Inputs& inputs, const RunOptions& options) const;

  struct Unload {
    void operator()(Replica* replica) const noexcept { --replica->load; }
  };
  /// Counts a request towards a replica's load for as long as it lives.
  using InFlightGuard = std::unique_ptr<Replica, Unload>;
  InFlightGuard in_flight(Replica& replica) const;

  Replica& least_loaded(std::optional<Location> affinity);
  /// The one with the fewest open sequences. Only while the model is open.
  Replica& for_sequence(std::optional<Location> affinity);

  /// See `Model::mark`.
  std::function<bool()> mark(StreamHandle stream) const;

  /// Of them all together.
  Report static_report(const Options& options) const;
  /// These two add what the assemblies know, which is nothing after `free`.
  void count(Stats& stats) const;
  void describe(Report& report) const;
  /// These two set what stays known.
  void count_memory(Stats& stats) const;
  void list(Report& report) const;

  std::vector<std::shared_ptr<WorkerPool>> pools() const;
  void free();
  /// With as many others, of the same model on the same devices. Only while neither is in use.
  void exchange_assemblies(Replicas& others);

 private:
  template <class Cost>
  Replica& cheapest(std::optional<Location> affinity, const Cost& cost);

  std::deque<Replica> all_;
};

}  // namespace ortlane
