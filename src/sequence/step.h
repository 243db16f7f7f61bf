#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "batching/runner_stack.h"
#include "core/non_copyable.h"
#include "sequence/state_shapes.h"
#include "verify/verifier.h"

namespace ortlane {

/// The runner on which steps of different sequences share a batch. To the batcher, state is only
/// more rows of input: the addresses that kernels before and after the model read it from and write
/// it to. A step never writes what it reads, so running it twice, or half way, does no harm.
class BatchedStepRunner {
 public:
  /// `gathered` are the feeds that come from the sequences: the state, and inputs that they hold.
  BatchedStepRunner(const StageGraph& stage_graph, const DeviceContexts& contexts,
                    const BatchLayout& batch_layout, const StatePorts& ports,
                    std::vector<std::size_t> gathered, const Options& options);

  const RunnerStack& runner_stack() const { return *runner_stack_; }

  /// One sequence's part in a step. Every sequence of a step has the same shapes.
  struct Row {
    std::vector<const void*> read;  ///< For each gathered feed. Null gives zeros.
    std::vector<void*> written;     ///< For each link.
  };
  /// Adds the feeds for these rows to `request`, which then points into `inputs`.
  void address(const std::vector<Row>& rows, const std::vector<Shape>& shapes, Request& request,
               Inputs& inputs) const;

 private:
  std::vector<std::size_t> gathered_;
  std::size_t links_;
  std::unique_ptr<RunnerStack> runner_stack_;
};

/// Verifies one step of some sequences: its results, and the state that it leaves.
class StepCheck {
 public:
  /// Takes the same step from other state tensors, with `run` in the place of the runner.
  using Repeat = std::function<std::vector<Value>(
      const Request& call, std::span<StateTensors* const> states, const Verifier::Run& run)>;

  /// Make it before the step.
  StepCheck(Verifier& verifier, std::unique_ptr<VerifySample> sample, const StatePorts& ports,
            const TensorCopier& copier, std::span<StateTensors* const> states, Repeat repeat);

  /// The call to take the step with.
  const Request& call() const { return sample_->watched; }
  /// Takes the step's results, and returns them, or else corrects both them and the state.
  std::vector<Value> settle(std::vector<Value> values);

 private:
  std::vector<PortValue> with_state(const std::vector<Value>& values,
                                    std::span<StateTensors* const> states) const;
  void set_state_tensors(const std::vector<StateTensors>& to) const;

  Verifier& verifier_;
  std::unique_ptr<VerifySample> sample_;
  const StatePorts& ports_;
  const TensorCopier& copier_;
  std::vector<StateTensors*> states_;
  std::vector<StateTensors> before_;
  Repeat repeat_;
};

/// A step that is ready to run: the request for its runner, and what becomes of the results.
class Step : NonCopyable {
 public:
  virtual ~Step() = default;

  const RunnerStack& runner_stack() const { return runner_stack_; }
  const Request& request() const { return request_; }
  /// Takes the runner's results, advances the sequences' state, and returns the caller's results.
  /// If it throws, the state is as it was.
  std::vector<Value> commit(std::vector<Value> values);
  /// Makes `commit` end with the check. The step must have been prepared for the check's call.
  void set_check(std::unique_ptr<StepCheck> check) { check_ = std::move(check); }

 protected:
  /// `call` must outlive the step, and its device tensors must be complete.
  Step(const RunnerStack& runner_stack, const Request& call);
  /// `commit`, without the check.
  virtual std::vector<Value> advance(std::vector<Value> values) = 0;
  std::vector<Value> hand_over(std::vector<Value> values) const;

  std::unique_ptr<StepCheck> check_;
  const RunnerStack& runner_stack_;
  const Request& call_;
  Request request_;
  Inputs inputs_;
};

/// `call`, with the feeds that it leaves out taken from `tensors`. The result points into `inputs`.
Request with_state(const StatePorts& ports, const Request& call, const StateTensors& tensors,
                   Inputs& inputs);

/// One sequence's step, with the state as inputs and outputs of the model's own runner.
std::unique_ptr<Step> plain_step(const RunnerStack& runner_stack, const StatePorts& ports,
                                 const TensorCopier& copier, const Request& call,
                                 StateTensors& tensors, StateShapes& shapes);

/// A step of each of `states`, through `batched_step`. `shapes` has one for each of `gathered`,
/// which starts with the links. `allocate_state` gives the tensors for the next state.
std::unique_ptr<Step> gathered_step(const BatchedStepRunner& batched_step, const StatePorts& ports,
                                    const Request& call, std::span<StateTensors* const> states,
                                    const std::vector<std::size_t>& gathered,
                                    const std::vector<Shape>& shapes,
                                    const std::function<Tensor(DType, Shape)>& allocate_state);

}  // namespace ortlane
