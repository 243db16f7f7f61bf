#pragma once

#include <memory>
#include <vector>

#include "exec/circuit.h"
#include "exec/porter.h"
#include "exec/runner.h"

namespace ortlane {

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
