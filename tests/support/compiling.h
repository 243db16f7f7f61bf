#pragma once

// For tests of the compiled tier.

#include <algorithm>
#include <thread>

#include "support/fixture.h"

namespace ortlane::testing {

/// Of the plan that was used last.
inline PlanReport latest_plan(const Model& model) { return model.report().plans.at(0); }

inline AssertionResult all_compiled(const Model& model, std::size_t plans) {
  const Report report = model.report();
  const auto compiled = std::ranges::count(report.plans, "compiled", &PlanReport::tier);
  return AssertionResult(report.plans.size() == plans && std::cmp_equal(compiled, plans))
         << report.text();
}

inline bool has_compiled_plan(const Model& model, std::string_view inputs) {
  return std::ranges::any_of(model.report().plans, [&](const PlanReport& plan) {
    return plan.tier == "compiled" && plan.inputs.find(inputs) != std::string::npos;
  });
}

/// Repeats `call` until `is_done`.
inline void call_until(const Model& model, const std::function<void()>& call,
                       const std::function<bool()>& is_done) {
  const auto end = Clock::now() + std::chrono::minutes(2);  // Enough under compute-sanitizer.
  for (; !is_done() && Clock::now() < end;
       std::this_thread::sleep_for(std::chrono::milliseconds(1)))
    call();
  ASSERT_TRUE(is_done()) << model.report().text();
}

/// Checks several answers, each to new inputs and from a replay.
inline void expect_right_replays(const Subject& subject, const std::function<Inputs()>& make_inputs,
                                 const std::vector<std::string>& outputs = {}) {
  const std::uint64_t eager_runs = subject.model.stats().eager_runs;
  for (int call = 0; call < 3; ++call) {
    const Inputs inputs = make_inputs();
    const Outputs wanted = subject.plain(inputs);
    EXPECT_TRUE(same(subject.model.run(inputs, {.outputs = outputs}),
                     outputs.empty() ? wanted : only(wanted, outputs)));
  }
  EXPECT_EQ(subject.model.stats().eager_runs, eager_runs);
}

class WithCompiler : public Contract {
 protected:
  void SetUp() override {
    Contract::SetUp();
    if (GetParam() == Target::simulated) switch_on_compiling(sim());
  }

  /// Without TF32, so that float32's tolerance holds on any kernel.
  Subject open_exact(const std::string& name, Options options = {}) const {
    options.precision = Precision::fp32;
    if (options.lanes == 0) options.lanes = 1;
    return open(name, options);
  }
};

}  // namespace ortlane::testing
