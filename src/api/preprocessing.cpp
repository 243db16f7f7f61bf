#include "api/preprocessing.h"

#include <algorithm>

#include "core/text.h"
#include "kernels/preprocess.h"

namespace ortlane {

StageGraph with_preprocessors(std::shared_ptr<Stage> model,
                              const std::map<std::string, Preprocessor>& preprocessors) {
  const Signature& own = model->signature();
  for (const auto& entry : preprocessors) {
    if (find_feed(own, entry.first) < own.inputs.size()) continue;
    fail(ErrorCode::invalid_argument, "preprocess names {}, which is a weight and no input.",
         quote(entry.first));
  }
  StageGraph stage_graph;
  Signature& signature = stage_graph.edges.signature = own;
  signature.inputs.clear();
  const auto from_caller = [&](const Port& port) {
    if (std::ranges::count(signature.inputs, port.name, &Port::name) > 0) {
      fail(ErrorCode::invalid_argument, "preprocess would give the model two inputs called {}.",
           quote(port.name));
    }
    signature.inputs.push_back(port);
    return PortRef{.port = signature.inputs.size() - 1};
  };

  std::vector<PortRef> feeds;
  for (const Port& input : own.inputs) {
    const auto preprocessor = preprocessors.find(input.name);
    if (preprocessor == preprocessors.end()) {
      feeds.push_back(from_caller(input));
      continue;
    }
    feeds.push_back({stage_graph.parts.size(), 0});
    const auto& stage = stage_graph.parts.emplace_back(
        preprocess_stage(preprocessor->second, input, model->device()));
    std::ranges::transform(stage->signature().inputs,
                           std::back_inserter(stage_graph.edges.feeds.emplace_back()), from_caller);
  }
  for (std::size_t index = 0; index < own.initializers.size(); ++index) {
    feeds.push_back({.port = signature.inputs.size() + index});
  }
  for (std::size_t port = 0; port < own.outputs.size(); ++port) {
    stage_graph.edges.outputs.push_back({stage_graph.parts.size(), port});
  }
  stage_graph.parts.push_back(std::move(model));
  stage_graph.edges.feeds.push_back(std::move(feeds));
  return stage_graph;
}

}  // namespace ortlane
