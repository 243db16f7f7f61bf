#include "sequence/step.h"

namespace ortlane {
namespace {

class CheckedStep final : public Step {
 public:
  CheckedStep(std::unique_ptr<Step> step, std::unique_ptr<StepCheck> check)
      : Step(step->runner_stack(), check->call()),
        check_(std::move(check)),
        step_(std::move(step)) {
    request_ = step_->request();
  }

  std::vector<Value> commit(std::vector<Value> values) override {
    return check_->settle(step_->commit(std::move(values)));
  }

 private:
  std::unique_ptr<StepCheck> check_;
  std::unique_ptr<Step> step_;
};

}  // namespace

StepCheck::StepCheck(Verifier& verifier, std::unique_ptr<VerifySample> sample,
                     const StatePorts& ports, const TensorCopier& copier,
                     std::span<StateTensors* const> states, Repeat repeat)
    : verifier_(verifier),
      sample_(std::move(sample)),
      ports_(ports),
      copier_(copier),
      states_(states.begin(), states.end()),
      repeat_(std::move(repeat)) {
  for (const StateTensors* tensors : states) before_.push_back(*tensors);
}

std::vector<PortValue> StepCheck::with_state(const std::vector<Value>& values,
                                             std::span<StateTensors* const> states) const {
  std::vector<PortValue> answers = port_values(sample_->again, values);
  for (const StateTensors* tensors : states) {
    for (const auto& [feed, output] : ports_.links()) {
      answers.push_back({output, tensors->values[feed]});
    }
  }
  return answers;
}

void StepCheck::set_state_tensors(const std::vector<StateTensors>& to) const {
  for (std::size_t index = 0; index < to.size(); ++index) *states_[index] = to[index];
}

std::vector<Value> StepCheck::settle(std::vector<Value> values) try {
  std::vector<StateTensors> plain;  // After the first repetition, which is the reference's.
  const auto right =
      verifier_.correct(*sample_, with_state(values, states_), [&](const Verifier::Run& run) {
        std::vector<StateTensors> next = before_;
        const auto states = addresses_of(next);
        copier_.await(sample_->again);
        auto answers = with_state(repeat_(sample_->again, states, run), states);
        if (plain.empty()) plain = std::move(next);
        return answers;
      });
  if (!right) return values;
  values = verifier_.deliver(*sample_, *right);
  set_state_tensors(plain);
  return values;
} catch (const std::exception&) {
  set_state_tensors(before_);  // A step that fails leaves the state as it was.
  throw;
}

std::unique_ptr<Step> checked_step(std::unique_ptr<Step> step, std::unique_ptr<StepCheck> check) {
  return std::make_unique<CheckedStep>(std::move(step), std::move(check));
}

}  // namespace ortlane
