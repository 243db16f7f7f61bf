#include "schedule/step_check.h"

namespace ortlane {
namespace {

class CheckedStep final : public Step {
 public:
  CheckedStep(std::unique_ptr<Step> step, std::unique_ptr<StepCheck> check)
      : Step(step->route(), check->call()), check_(std::move(check)), step_(std::move(step)) {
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

StepCheck::StepCheck(Verifier& verifier, std::unique_ptr<Specimen> specimen,
                     const StatePorts& ports, const TensorCopier& copier,
                     std::span<Memory* const> memories, Repeat repeat)
    : verifier_(verifier),
      specimen_(std::move(specimen)),
      ports_(ports),
      copier_(copier),
      memories_(memories.begin(), memories.end()),
      repeat_(std::move(repeat)) {
  for (const Memory* memory : memories) before_.push_back(*memory);
}

std::vector<Answer> StepCheck::with_state(const std::vector<Value>& values,
                                          std::span<Memory* const> memories) const {
  std::vector<Answer> answers = answers_to(specimen_->again, values);
  for (const Memory* memory : memories) {
    for (const auto& [feed, output] : ports_.links()) {
      answers.push_back({output, memory->values[feed]});
    }
  }
  return answers;
}

void StepCheck::set_memories(const std::vector<Memory>& to) const {
  for (std::size_t index = 0; index < to.size(); ++index) *memories_[index] = to[index];
}

std::vector<Value> StepCheck::settle(std::vector<Value> values) try {
  std::vector<Memory> plain;  // After the first repetition, which is the reference's.
  const auto right =
      verifier_.correct(*specimen_, with_state(values, memories_), [&](const Verifier::Run& run) {
        std::vector<Memory> next = before_;
        const auto memories = addresses_of(next);
        copier_.await(specimen_->again);
        auto answers = with_state(repeat_(specimen_->again, memories, run), memories);
        if (plain.empty()) plain = std::move(next);
        return answers;
      });
  if (!right) return values;
  values = verifier_.deliver(*specimen_, *right);
  set_memories(plain);
  return values;
} catch (const std::exception&) {
  set_memories(before_);  // A step that fails leaves the state as it was.
  throw;
}

std::unique_ptr<Step> checked_step(std::unique_ptr<Step> step, std::unique_ptr<StepCheck> check) {
  return std::make_unique<CheckedStep>(std::move(step), std::move(check));
}

}  // namespace ortlane
