#pragma once

#include <cstdint>
#include <map>

#include "analysis/capture_rules.h"

namespace ortlane {

/// Where a model's nodes run when it is on a GPU.
struct NodeSites {
  std::map<std::string, int> on_device;  ///< How many there are of each operator.
  /// On the CPU, and harmless: they read shapes only, so nothing waits for the GPU.
  std::map<std::string, int> shape_arithmetic;
  std::map<std::string, int> on_host;
  std::vector<ir::Diagnostic> round_trips;  ///< Each makes the host wait for the GPU in mid-run.
};

/// From ONNX Runtime's own placement on a GPU.
NodeSites count_sites(std::span<const PlacedNode> nodes);

/// From the graph alone, which does not show every operator and type that has no CUDA kernel.
/// `dimensions` is the option.
NodeSites predict_sites(const ir::Graph& graph,
                        const std::map<std::string, std::int64_t>& dimensions);

}  // namespace ortlane
