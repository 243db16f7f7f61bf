// `ortlane inspect` on a device, where the placement is ONNX Runtime's own.

#include "tools/inspect.h"

#include <algorithm>

#include "runtime/providers.h"
#include "support/fixture.h"
#include "tools/tier_preview.h"

namespace ortlane::testing {
namespace {

class Inspect : public Contract {
 protected:
  Inspection inspect(const std::string& name) const {
    const Options options{.cache_limit = 0};
    const auto provider =
        GetParam() == Target::cuda ? cuda_provider(options, 0) : sim_provider(sim(), options);
    return inspect_graph(ModelSource::from_file(model_file(name)), *provider, options);
  }
};

INSTANTIATE_TEST_SUITE_P(, Inspect, ::testing::Values(Target::simulated, Target::cuda),
                         target_name);

TEST_P(Inspect, TellsANodeOnTheHostFromShapeArithmetic) {
  const Inspection found = inspect("host_node");
  EXPECT_FALSE(found.gpu.empty());
  EXPECT_EQ(found.sites->on_host, (std::map<std::string, int>{{"Normalizer", 1}}));
  EXPECT_EQ(std::ranges::count(found.graph_obstacles, "scaler", &ir::Diagnostic::node), 1);
  EXPECT_TRUE(inspect("shape_arithmetic").sites->round_trips.empty());
}

TEST_P(Inspect, FindsAnObstacleExactlyWhereTheModelStaysEager) {
  for (const char* name : {"dense", "shape_arithmetic", "host_node", "nonzero", "random"}) {
    const Model model = load(ModelSource::from_file(model_file(name)));
    EXPECT_EQ(inspect(name).graph_obstacles.empty(), model.report().fallbacks.empty()) << name;
  }
}

TEST_P(Inspect, PreviewsTheKernelsAndNodesOfTheCompiledPlan) {
  if (GetParam() == Target::simulated) switch_on_compiling(sim());
  const Options options{.lanes = 1, .cache_limit = 0};
  const auto source = ModelSource::from_file(model_file("partly_compiled"));
  const auto provider =
      GetParam() == Target::cuda ? cuda_provider(options, 0) : sim_provider(sim(), options);
  const Inputs example{{"x", floats({2, 8})},
                       {"host_axis", scalar<std::int64_t>(1)},
                       {"shape", tensor_of(Shape{4, 4})},
                       {"lengths", integers({2}, 8)}};
  const TierPreview preview = preview_compiling(source, *provider, options, example, true);
  const Model model = load(source, options);
  model.warm_up(example);
  const PlanReport plan = model.report().plans.at(0);
  EXPECT_EQ(preview.tier, "compiled");
  EXPECT_EQ(preview.kernels, plan.kernels) << model.report().text();
  EXPECT_EQ(preview.runtime_nodes.size(), plan.runtime_nodes.size());
}

}  // namespace
}  // namespace ortlane::testing
