#pragma once

#include <memory>
#include <set>
#include <string>

#include "device/memory_budget.h"
#include "exec/stage.h"
#include "exec/stage_graph.h"

namespace ortlane {

struct OpenedModel;

/// For a session on a device, whose model reads `used_names`.
CaptureRules capture_rules_of(const Session& session,
                              const std::set<std::string, std::less<>>& used_names);

/// Loads a model as a stage, and says in `report` how its weights came.
std::unique_ptr<Stage> load_stage(std::shared_ptr<const Provider> provider,
                                  const ModelSource& source, std::shared_ptr<MemoryBudget> budget,
                                  const Options& options, Report& report);

/// The stage of a model, or of a piece of one, whose first session is open.
std::unique_ptr<Stage> session_stage(std::shared_ptr<const Provider> provider,
                                     std::shared_ptr<MemoryBudget> budget, OpenedModel opened,
                                     const Options& options);

/// For a model that can be neither captured nor compiled whole: a stage of pieces, which share the
/// weights of `whole`. Null if the model is better left whole, or if a piece does not open.
std::unique_ptr<Stage> stage_of_pieces(const std::shared_ptr<const Provider>& provider,
                                       const std::shared_ptr<MemoryBudget>& budget,
                                       const OpenedModel& whole, const Options& options,
                                       Report& report);

/// The model of `like` a second time, as ONNX Runtime itself loads it: with no cache, rewrite,
/// shared weight or graph. It has the ports of `like`. `weight_bytes` is what the weights take.
std::unique_ptr<Stage> reference_stage(const Stage& like, const Provider& provider,
                                       const ModelSource& source,
                                       const std::shared_ptr<MemoryBudget>& budget,
                                       const Options& options, std::size_t weight_bytes);

/// Makes one stage of a stage graph on one device, so that a capture makes one CUDA graph of it.
/// Its parts must agree on the role of each feed, and none may read another's output on the host.
std::shared_ptr<Stage> composite_stage(const StageGraph& stage_graph);

/// Why a composite stage that contains `stage` cannot be captured, or empty.
std::string find_composite_blocker(const Stage& stage);

}  // namespace ortlane
