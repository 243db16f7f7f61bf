#include "ortlane/pipeline.h"

#include <algorithm>

#include "api/check_options.h"
#include "api/load.h"
#include "api/model_impl.h"
#include "core/text.h"

namespace ortlane {
namespace {

/// The facts of the first model on the pipeline's device, and what the others add to them.
Report facts_of(const std::vector<ModelImpl::PipelineMember>& models, Location location) {
  Report static_report = std::ranges::find(models, location, [](const auto& model) {
                           return model.stage_graph.location();
                         })->static_report;
  static_report.weights.bytes = 0;
  static_report.rewrites.clear();
  static_report.notices.clear();
  static_report.engines.clear();
  for (std::size_t index = 0; index < models.size(); ++index) {
    const Report& own = models[index].static_report;
    static_report.weights.bytes += own.weights.bytes;
    static_report.engines.insert(static_report.engines.end(), own.engines.begin(),
                                 own.engines.end());
    for (const auto& [name, places] : own.rewrites) static_report.rewrites[name] += places;
    if (own.device != static_report.device) {
      static_report.notices.push_back(format("Model {} runs on {}.", index, own.device));
    }
    for (const auto& notice : own.notices)
      static_report.notices.push_back(format("Model {}: {}", index, notice));
    if (models[index].schedules) {
      static_report.notices.push_back(format(
          "Model {} has max_batch, pad or state of its own, which the pipeline does not use.",
          index));
    }
  }
  return static_report;
}

ReplicaSpec join_models(const std::vector<ModelImpl::PipelineMember>& models,
                        const Options& options) {
  std::vector<StageGraph> graphs;
  std::vector<std::optional<Reference>> references;
  for (const auto& model : models) {
    graphs.push_back(model.stage_graph);
    references.push_back(model.reference);
  }
  StageGraph stage_graph = wire_models(graphs, options.wires);
  Device* device = stage_graph.device();
  Report static_report = facts_of(models, stage_graph.location());
  static_report.memory_limit = memory_limit_on(device, options);
  for (const auto& part : stage_graph.parts) {
    check_graphs_on(part->device() != nullptr || part->provider_device() != nullptr, options, {});
  }
  auto reference = join_references(references, options, static_report);
  return {std::move(stage_graph), std::make_shared<MemoryBudget>(device, options.memory_limit),
          std::move(static_report), std::move(reference)};
}

/// `models` has each model's replicas. Those of one index go together, and a lone one serves all.
std::shared_ptr<ModelImpl> create_pipeline(
    const std::vector<std::vector<ModelImpl::PipelineMember>>& models, Options options) {
  std::size_t count = 1;
  for (const auto& replicas : models) {
    if (count > 1 && replicas.size() > 1 && replicas.size() != count) {
      fail(kInvalid,
           "A pipeline cannot join a model of {} replicas to one of {}. Load them on the same "
           "devices.",
           count, replicas.size());
    }
    count = std::max(count, replicas.size());
    // A model that may capture only in `warm_up` keeps that rule inside a pipeline.
    if (replicas.front().graphs == Graphs::warmed && options.graphs == Graphs::automatic) {
      options.graphs = Graphs::warmed;
    }
  }
  std::vector<ReplicaSpec> loaded;
  for (std::size_t index = 0; index < count; ++index) {
    std::vector<ModelImpl::PipelineMember> together;
    for (const auto& replicas : models) together.push_back(replicas[index % replicas.size()]);
    loaded.push_back(join_models(together, options));
  }
  return ModelImpl::create(std::move(loaded), options);
}

}  // namespace

Pipeline::Pipeline(const std::vector<Model>& models, const Options& options) : Model(nullptr) {
  try {
    const auto start = Clock::now();
    check_pipeline_options(options);
    if (models.empty()) fail(ErrorCode::invalid_argument, "A pipeline needs a model or more.");
    std::vector<std::vector<ModelImpl::PipelineMember>> pipeline_members;
    pipeline_members.reserve(models.size());
    for (const Model& model : models) pipeline_members.push_back(model.impl().pipeline_members());
    impl_ = create_pipeline(pipeline_members, options);
    log_load(*this, "The pipeline", start);
  } catch (const std::exception&) {
    rethrow_as_error();
  }
}

}  // namespace ortlane
