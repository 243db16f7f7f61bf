#include "api/reference.h"

#include <algorithm>

#include "api/load.h"
#include "api/wires.h"
#include "core/compare.h"
#include "core/text.h"
#include "exec/session_stage.h"
#include "onnx/graph.h"

namespace ortlane {
namespace {

const onnx::Node* find_random_node(const onnx::Graph& graph) {
  for (const onnx::Node& node : graph.nodes) {
    // Without its third input, which says that it trains, a Dropout does nothing.
    const bool idle = node.op == "Dropout" && (node.inputs.size() < 3 || node.inputs[2].empty());
    if (!idle && is_random(node.op.substr(node.op.rfind('.') + 1))) return &node;
    for (const onnx::Attribute& attribute : node.attributes) {
      const onnx::Node* inner = attribute.graph ? find_random_node(*attribute.graph) : nullptr;
      if (inner != nullptr) return inner;
    }
  }
  return nullptr;
}

const onnx::Node* find_random_node(const onnx::ModelGraph& model) {
  for (const auto& entry : model.functions) {
    if (const onnx::Node* node = find_random_node(entry.second.body)) return node;
  }
  return find_random_node(model.main);
}

}  // namespace

std::optional<Reference> load_reference(const Stage& stage, const Provider& provider,
                                        const ModelSource& source,
                                        const std::shared_ptr<MemoryBudget>& budget,
                                        const Options& options, Report& static_report) {
  if (options.verify == 0) return std::nullopt;
  const onnx::ModelGraph* graph = stage.info().graph;
  if (const onnx::Node* node = graph != nullptr ? find_random_node(*graph) : nullptr) {
    static_report.notices.push_back(
        format("Nothing is verified, because {} draws random numbers.", onnx::describe(*node)));
    return std::nullopt;
  }
  const auto tolerance = Tolerance::for_precision(static_report.precision);
  auto plain =
      reference_stage(stage, provider, source, budget, options, static_report.weights.bytes);
  return Reference{with_preprocessors(std::move(plain), options.preprocess), options.verify,
                   tolerance};
}

std::optional<Reference> join_references(const std::vector<std::optional<Reference>>& models,
                                         const Options& options, Report& static_report) {
  Reference joined;
  std::vector<StageGraph> circuits;
  for (const auto& model : models) {
    if (!model) continue;
    circuits.push_back(model->stage_graph);
    joined.share = std::max(joined.share, model->share);
    joined.tolerance = std::max(joined.tolerance, model->tolerance);
  }
  if (circuits.size() == models.size()) {
    joined.stage_graph = wire_models(circuits, options.wires);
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
  if (!circuits.empty())
    static_report.notices.push_back(obstacle + " So the pipeline is not verified.");
  return std::nullopt;
}

}  // namespace ortlane
