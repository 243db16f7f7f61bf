#include "exec/device_contexts.h"

#include "exec/executor.h"

namespace ortlane {
namespace {

/// Whether the stage graph is one stage whose ports are the graph's own.
bool is_one_stage(const StageGraph& stage_graph) {
  if (stage_graph.parts.size() != 1) return false;
  const StageEdges plain = StageGraph::of(stage_graph.parts.front()).edges;
  return plain.feeds == stage_graph.edges.feeds && plain.outputs == stage_graph.edges.outputs &&
         plain.signature.feed_count() == stage_graph.signature().feed_count();
}

}  // namespace

DeviceContexts::DeviceContexts(const StageGraph& stage_graph,
                               const std::shared_ptr<MemoryBudget>& budget)
    : main_(stage_graph.device()), main_provider_(stage_graph.main_part().provider_device()) {
  for (const auto& part : stage_graph.parts) {
    if (ProviderDevice* own = part->provider_device()) {
      provider_contexts_.try_emplace(own, std::make_shared<ProviderContext>(*own));
    }
    Device* device = part->device();
    Entry& entry = contexts_[device];
    if (entry.budget) continue;
    entry.budget =
        device == main_ ? budget : std::make_shared<MemoryBudget>(device, budget->limit());
    if (device != nullptr) entry.context = std::make_shared<DeviceContext>(entry.budget);
  }
}

TensorCopier DeviceContexts::copier(Device* device, ProviderDevice* provider_device) const {
  return provider_device != nullptr ? TensorCopier(provider_contexts_.at(provider_device))
                                    : TensorCopier(contexts_.at(device).context);
}

std::unique_ptr<Runner> DeviceContexts::executor_for(std::shared_ptr<Stage> stage,
                                                     const Options& options) const {
  if (ProviderDevice* own = stage->provider_device()) {
    return provider_executor(std::move(stage), provider_contexts_.at(own), options);
  }
  if (const StageGraph* pieces = stage->pieces()) return runner_of_segments(*pieces, options);
  const Entry& entry = contexts_.at(stage->device());
  return entry.context ? device_executor(std::move(stage), entry.context, options)
                       : host_executor(std::move(stage), entry.budget, options);
}

std::unique_ptr<Runner> DeviceContexts::runner_for(const StageGraph& stage_graph,
                                                   const Options& options) const {
  if (is_one_stage(stage_graph)) return executor_for(stage_graph.parts.front(), options);
  const StageGraph joined = join_segments(stage_graph);
  if (is_one_stage(joined)) return executor_for(joined.parts.front(), options);
  return runner_of_segments(joined, options);
}

std::unique_ptr<Runner> DeviceContexts::runner_of_segments(const StageGraph& stage_graph,
                                                           const Options& options) const {
  std::vector<Segment> segments;
  segments.reserve(stage_graph.parts.size());
  for (const auto& part : stage_graph.parts) {
    segments.push_back(
        {executor_for(part, options), copier(part->device(), part->provider_device())});
  }
  return segmented_runner(stage_graph, std::move(segments), copier_for(stage_graph));
}

void DeviceContexts::count(Stats& stats) const {
  for (const auto& [device, context] : provider_contexts_) {
    stats.bytes_uploaded += context->uploaded.get();
    stats.bytes_downloaded += context->downloaded.get();
  }
  for (const auto& [device, entry] : contexts_) {
    if (!entry.context) continue;
    stats.bytes_uploaded += entry.context->uploaded.get();
    stats.bytes_downloaded += entry.context->downloaded.get();
  }
}

}  // namespace ortlane
