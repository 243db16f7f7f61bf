#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "core/non_copyable.h"
#include "device/arena.h"
#include "sequence/state_shapes.h"
#include "sequence/step.h"

namespace ortlane {

/// Steps a model's sequences. Any thread may call, for sequences whose strands it holds.
class SequenceManager : NonCopyable {
 public:
  /// `runner_stack` is the model's own. The first four arguments, and any verifier, must outlive
  /// this object.
  SequenceManager(const StageGraph& stage_graph, const DeviceContexts& contexts,
                  const RunnerStack& runner_stack, const BatchLayout& batch_layout,
                  std::shared_ptr<const StatePorts> ports, Options options, Verifier* verifier);
  ~SequenceManager() { state_arena_->close(); }

  const StatePorts& ports() const { return *ports_; }
  const TensorCopier& copier() const { return copier_; }
  std::size_t open_count() const { return open_.use_count() - 1; }

  /// `tensors`, or else an empty one, with copies of the feeds that `given` has.
  StateTensors set_state(const Request& given, StateTensors tensors = {});
  std::shared_ptr<SequenceState> open(const StateTensors& start) const;
  /// A host copy of the state.
  Inputs get_state(const StateTensors& tensors) const;

  /// One sequence's step. `call` and `tensors` must outlive it.
  std::unique_ptr<Step> prepare(const Request& call, StateTensors& tensors);
  /// Steps each memory with its row of `call`. If that fails, all are as they were.
  std::vector<Value> step_all(const Request& call, std::span<StateTensors* const> states);
  /// Whether those steps are known to agree on every output that has no rows.
  bool differ_only_in_rows(const Request& call, std::span<StateTensors* const> states) const;
  void warm_up(const Request& call);

  void count(Stats& stats) const;
  void describe(Report& report) const;
  void trim(TrimOptions options);
  void list_pools(std::vector<std::shared_ptr<WorkerPool>>& pools) const;

 private:
  using Feeds = std::vector<std::size_t>;

  Tensor allocate_state(DType dtype, Shape shape) const;
  /// The links' feeds, then those of the inputs that come from `tensors`.
  Feeds feeds_from(const StateTensors& tensors, const Request& call) const;
  bool can_gather(const Feeds& feeds) const;
  const BatchedStepRunner& batched_step_for(const Feeds& feeds);
  std::vector<const RunnerStack*> batched_step_runner_stacks() const;
  /// Null unless the sequences can share a batch. `first` is the first one's row of `call`.
  std::unique_ptr<Step> try_to_gather(const Request& call, const Request& first,
                                      std::span<StateTensors* const> states);
  std::unique_ptr<Step> prepare_unchecked(const Request& call, StateTensors& tensors);
  std::unique_ptr<Step> prepare_plainly(const Request& call, StateTensors& tensors);
  Request row_of(const Request& call, std::int64_t row, Inputs& inputs) const;
  std::vector<Value> step_all_unchecked(const Request& call, std::span<StateTensors* const> states);
  /// Each sequence takes a step of its own. Without `run`, they share launches where they can.
  std::vector<Value> step_each(const Request& call, std::span<StateTensors* const> states,
                               const Verifier::Run& run);

  const StageGraph& stage_graph_;
  const DeviceContexts& contexts_;
  const RunnerStack& runner_stack_;
  const BatchLayout& batch_layout_;
  std::shared_ptr<const StatePorts> ports_;
  Options options_;
  Verifier* verifier_;
  TensorCopier copier_;
  StateShapes shapes_;
  /// Every step has ended on the device before its state is released, so an arena can serve all.
  std::shared_ptr<Arena> state_arena_;
  std::shared_ptr<std::mutex> strand_mutex_ = std::make_shared<std::mutex>();
  std::shared_ptr<const void> open_ = std::make_shared<int>();

  mutable std::mutex mutex_;
  std::map<Feeds, BatchedStepRunner> batched_steps_;
};

}  // namespace ortlane
