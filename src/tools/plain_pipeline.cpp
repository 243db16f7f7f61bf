#include "tools/plain_pipeline.h"

#include <algorithm>

#include "api/load.h"
#include "tools/split_options.h"

namespace ortlane {
namespace {

struct PlainModel {
  RunFunction run;
  Signature signature;
};

/// Enough of a stage graph to be wired.
StageGraph ports_without_stage(const Signature& signature) {
  StageGraph graph{.parts = {nullptr},
                   .edges = {.signature = signature, .feeds = {{}}, .outputs = {}}};
  for (std::size_t port = 0; port < signature.feed_count(); ++port) {
    graph.edges.feeds.front().push_back({.port = port});
  }
  for (std::size_t port = 0; port < signature.outputs.size(); ++port) {
    graph.edges.outputs.push_back({0, port});
  }
  return graph;
}

Outputs run_in_order(const std::vector<PlainModel>& models, const StageEdges& edges,
                     const Inputs& inputs) {
  std::vector<Outputs> results;
  const auto result_of = [&](const PortRef& source) -> const Value& {
    return results[*source.part].at(source.port).value;
  };
  for (const auto& [run, signature] : models) {
    Inputs own;
    for (std::size_t feed = 0; feed < signature.feed_count(); ++feed) {
      const std::string& name = signature.feed(feed).name;
      const PortRef& source = edges.feeds[results.size()][feed];
      if (source.part) {
        own.emplace_back(name, result_of(source));
        continue;
      }
      const auto given =
          std::ranges::find(inputs, edges.signature.feed(source.port).name, &Input::name);
      if (given == inputs.end()) continue;
      own.push_back(given->kind() == Value::Kind::tensor ? Input(name, given->tensor())
                                                         : Input(name, given->value()));
    }
    results.push_back(run(own));
  }
  std::vector<Output> outputs;
  for (std::size_t port = 0; edges.signature.is_listed(port); ++port) {
    outputs.push_back({edges.signature.outputs[port].name, result_of(edges.outputs[port])});
  }
  return Outputs(std::move(outputs));
}

}  // namespace

RunFunction plain_pipeline(const std::vector<std::filesystem::path>& files, const Options& options,
                           Device* device, Signature& signature) {
  std::vector<PlainModel> models;
  std::vector<StageGraph> ports;
  for (const auto& file : files) {
    PlainModel& model = models.emplace_back();
    model.run = plain_baseline(ModelSource::from_file(file, options.base_dir),
                               loading_options(options), device, &model.signature);
    ports.push_back(ports_without_stage(model.signature));
  }
  StageEdges edges = wire_models(ports, options.wires).edges;
  signature = edges.signature;
  return [models = std::move(models), edges = std::move(edges)](const Inputs& inputs) {
    return run_in_order(models, edges, inputs);
  };
}

}  // namespace ortlane
