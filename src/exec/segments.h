#pragma once

#include <memory>
#include <string>
#include <vector>

#include "exec/runner.h"
#include "exec/stage_graph.h"
#include "exec/tensor_copier.h"

namespace ortlane {

/// Cuts a circuit into runs of parts that go together: on one device, and either all in one graph
/// or all eagerly. The result has a part for each run, and the same ports.
StageGraph join_segments(const StageGraph& stage_graph);

/// What runs one part of a circuit, and the porter of its device.
struct Segment {
  std::unique_ptr<Runner> runner;
  TensorCopier copier;
};

/// Hands each request from one leg to the next, on the caller's thread. Values stay on a device
/// between its legs, and change devices by way of the host. Callers' tensors are `copier`'s.
std::unique_ptr<Runner> segmented_runner(const StageGraph& stage_graph,
                                         std::vector<Segment> segments, TensorCopier copier);

}  // namespace ortlane
