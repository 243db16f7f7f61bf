#pragma once

#include <map>
#include <memory>

#include "exec/runner.h"
#include "exec/stage_graph.h"
#include "exec/tensor_copier.h"

namespace ortlane {

/// The memory of one model or pipeline on each device that it uses, which all its runners share.
class DeviceContexts {
 public:
  /// `budget` is for the stage graph's main device. Its other devices get one of the same limit.
  DeviceContexts(const StageGraph& stage_graph, const std::shared_ptr<MemoryBudget>& budget);

  /// The budget of the main device.
  const std::shared_ptr<MemoryBudget>& budget() const { return contexts_.at(main_).budget; }
  TensorCopier copier() const { return copier(main_, main_provider_); }
  /// That of the main device of some of the stages.
  TensorCopier copier_for(const StageGraph& stage_graph) const {
    return copier(stage_graph.device(), stage_graph.main_part().provider_device());
  }

  /// The runner of a stage graph on these devices, with no batching.
  std::unique_ptr<Runner> runner_for(const StageGraph& stage_graph, const Options& options) const;
  /// Adds the bytes that have crossed to and from the devices.
  void count(Stats& stats) const;

 private:
  struct Entry {
    std::shared_ptr<MemoryBudget> budget;
    std::shared_ptr<DeviceContext> context;  ///< Null for the CPU.
  };

  TensorCopier copier(Device* device, ProviderDevice* provider_device) const;
  std::unique_ptr<Runner> executor_for(std::shared_ptr<Stage> stage, const Options& options) const;
  /// Each part is one segment.
  std::unique_ptr<Runner> runner_of_segments(const StageGraph& stage_graph,
                                             const Options& options) const;

  Device* main_;
  ProviderDevice* main_provider_;
  std::map<Device*, Entry> contexts_;
  std::map<ProviderDevice*, std::shared_ptr<ProviderContext>> provider_contexts_;
};

}  // namespace ortlane
