#pragma once

#include <memory>
#include <string>
#include <vector>

#include "exec/runner.h"
#include "exec/stage_graph.h"
#include "exec/tensor_copier.h"

namespace ortlane {

/// Cuts a stage graph into segments: consecutive stages on one device, which are either all in one
/// CUDA graph or all run eagerly. The result has a stage for each segment, and the same ports.
StageGraph join_segments(const StageGraph& stage_graph);

/// What runs one segment, and the copier of its device.
struct Segment {
  std::unique_ptr<Runner> runner;
  TensorCopier copier;
};

/// Passes each request from one segment to the next, on the caller's thread. Values stay on a
/// device between its segments, and change devices by way of the host. Callers' tensors are on
/// `copier`'s device.
std::unique_ptr<Runner> segmented_runner(const StageGraph& stage_graph,
                                         std::vector<Segment> segments, TensorCopier copier);

}  // namespace ortlane
