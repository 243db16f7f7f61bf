#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "batching/runner_stack.h"
#include "core/counters.h"
#include "core/non_copyable.h"
#include "kernels/frame_inputs.h"
#include "sequence/sequence_manager.h"

namespace ortlane {

/// A model that has been loaded on one device: what a replica is made from.
struct ReplicaSpec {
  StageGraph stage_graph;
  std::shared_ptr<MemoryBudget> budget;  ///< For the stage graph's main device.
  Report static_report;                  ///< The part of the report that never changes.
  std::optional<Reference> reference{};
};

/// One copy of a model, and the runners that the options put around it.
class Replica : NonCopyable {
 public:
  /// Each member may point to those before it.
  struct Runners {
    Runners(ReplicaSpec& loaded, const std::shared_ptr<MemoryBudget>& budget,
            const Options& options)
        : stage_graph(std::move(loaded.stage_graph)),
          reference(std::move(loaded.reference)),
          frames(stage_graph, options),
          contexts(stage_graph, budget) {}

    StageGraph stage_graph;
    std::optional<Reference> reference;
    FrameInputs frames;  ///< A call's request goes through it before it reaches a runner.
    DeviceContexts contexts;
    TensorCopier copier{contexts.copier()};
    BatchLayout batch_layout;
    std::unique_ptr<RunnerStack> stack;
    std::unique_ptr<Verifier> verifier;          ///< Null without the option `verify`.
    std::unique_ptr<SequenceManager> sequences;  ///< Null without the option `state`.
  };

  Replica(ReplicaSpec loaded, const Options& options);

  /// Frees the runners. The methods in the next group must not be called afterwards.
  void close() { runners_.reset(); }
  /// Exchanges runners with another load of the same model. Neither may be in use.
  void swap_runners(Replica& other);

  /// The outermost runner: the verifier, the batcher, the padding or the executor.
  Runner& runner() const;
  const Runners& runners() const { return *runners_; }
  void warm_up(const Inputs& inputs, const RunOptions& options) const;
  void trim(TrimOptions options) const;

  /// Each adds to its argument, and adds nothing after `close`.
  void list_pools(std::vector<std::shared_ptr<WorkerPool>>& pools) const;
  void count(Stats& stats) const;
  void describe(Report& report) const;

  std::shared_ptr<MemoryBudget> budget;
  Report static_report;
  Location location;
  std::shared_ptr<const StatePorts> state_ports;  ///< Null without the option `state`.
  std::atomic<int> load = 0;                      ///< Requests that wait or run here.
  Counter requests;

 private:
  std::unique_ptr<Runners> runners_;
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

  /// The static reports of all replicas, merged.
  Report static_report(const Options& options) const;
  /// Both add what the runners know, which is nothing after `close`.
  void count(Stats& stats) const;
  void describe(Report& report) const;
  /// Both set what stays known after `close`.
  void count_memory(Stats& stats) const;
  void list(Report& report) const;

  void close();
  /// With as many others, of the same model on the same devices. Only while neither is in use.
  void swap_runners(Replicas& others);

 private:
  template <class Cost>
  Replica& cheapest(std::optional<Location> affinity, const Cost& cost);

  std::deque<Replica> all_;
};

}  // namespace ortlane
