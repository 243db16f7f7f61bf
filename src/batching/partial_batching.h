#pragma once

#include <memory>
#include <string>
#include <vector>

#include "exec/device_contexts.h"
#include "ortlane/error.h"

namespace ortlane {

/// For the report of a model that `find_row_layout` has refused.
std::string unbatched_notice(const Error& refusal);

/// The runner of a pipeline that cannot be batched as a whole. Neighbouring models that can be
/// batched share a batcher, and the others run once for each call, with a notice that says why.
/// Null if no model can be batched, or if the stage graph is no pipeline.
std::unique_ptr<Runner> partly_batched_runner(const StageGraph& stage_graph,
                                              const DeviceContexts& contexts,
                                              const Options& options,
                                              std::vector<std::string>& notices);

}  // namespace ortlane
