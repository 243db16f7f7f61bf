#pragma once

#include <memory>
#include <set>
#include <string>

#include "device/memory_budget.h"
#include "exec/stage.h"

namespace ortlane {

/// For a session on a device, whose model reads `used_names`.
CaptureRules capture_rules_of(const Session& session,
                              const std::set<std::string, std::less<>>& used_names);

/// Loads a model as a stage, and says in `report` how its weights came.
std::unique_ptr<Stage> load_stage(std::shared_ptr<const Provider> provider,
                                  const ModelSource& source, std::shared_ptr<MemoryBudget> budget,
                                  const Options& options, Report& report);

/// The model of `like` a second time, as ONNX Runtime itself loads it: with no cache, rewrite,
/// shared weight or graph. It has the ports of `like`. `weight_bytes` is what the weights take.
std::unique_ptr<Stage> reference_stage(const Stage& like, const Provider& provider,
                                       const ModelSource& source,
                                       const std::shared_ptr<MemoryBudget>& budget,
                                       const Options& options, std::size_t weight_bytes);

}  // namespace ortlane
