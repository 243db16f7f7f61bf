#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "sequence/step.h"
#include "verify/verifier.h"

namespace ortlane {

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

/// `step`, which was prepared for the check's call, with the check as the end of its commit.
std::unique_ptr<Step> checked_step(std::unique_ptr<Step> step, std::unique_ptr<StepCheck> check);

}  // namespace ortlane
