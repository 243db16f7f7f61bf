#pragma once

// For tests of the compiled tier.

#include <algorithm>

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
