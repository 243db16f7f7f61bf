#include "api/load.h"

#include <algorithm>

#include "core/compare.h"
#include "core/text.h"
#include "exec/stages.h"
#include "ir/op_info.h"
#include "kernels/processors.h"

namespace ortlane {
namespace {

const ir::Node* find_random_node(const ir::Graph& graph) {
  const ir::Node* found = nullptr;
  for_each_node(graph, [&](const ir::Node& node) {
    if (found == nullptr && draws_random_numbers(node)) found = &node;
  });
  return found;
}

}  // namespace

std::optional<Reference> load_reference(const Stage& stage, const Provider& provider,
                                        const ModelSource& source,
                                        const std::shared_ptr<MemoryBudget>& budget,
                                        const Options& options, Report& static_report) {
  if (options.verify == 0) return std::nullopt;
  const ir::Graph* graph = stage.info().graph;
  if (const ir::Node* node = graph != nullptr ? find_random_node(*graph) : nullptr) {
    static_report.notices.push_back(
        format("Nothing is verified, because {} draws random numbers.", describe(*graph, *node)));
    return std::nullopt;
  }
  const auto tolerance = Tolerance::for_precision(static_report.precision);
  auto plain =
      reference_stage(stage, provider, source, budget, options, static_report.weights.bytes);
  return Reference{with_processors(std::move(plain), options.preprocess, options.postprocess),
                   options.verify, tolerance};
}

std::optional<Reference> join_references(const std::vector<std::optional<Reference>>& models,
                                         const Options& options, Report& static_report) {
  Reference joined;
  std::vector<StageGraph> graphs;
  for (const auto& model : models) {
    if (!model) continue;
    graphs.push_back(model->stage_graph);
    joined.share = std::max(joined.share, model->share);
    joined.tolerance = std::max(joined.tolerance, model->tolerance);
  }
  if (graphs.size() == models.size()) {
    joined.stage_graph = wire_models(graphs, options.wires);
    if (options.verify > 0) joined.share = options.verify;
    return joined;
  }
  const std::string obstacle = format(
      "Model {} was loaded without verify, or draws random numbers.",
      std::ranges::find(models, false, &std::optional<Reference>::has_value) - models.begin());
  if (options.verify > 0) {
    fail(kInvalid, "{} Load each model with verify, or leave it out of the pipeline's options.",
         obstacle);
  }
  if (!graphs.empty())
    static_report.notices.push_back(obstacle + " So the pipeline is not verified.");
  return std::nullopt;
}

}  // namespace ortlane
