#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "onnx/capture_rules.h"
#include "onnx/graph.h"

namespace ortlane {

/// Something that costs time or stands in the way, and what to do about it.
struct Obstacle {
  std::string subject;  ///< Such as `the NonZero node "finder"`, which `reason` follows.
  std::string reason;
  std::string remedy;
  std::string node{};  ///< The node's own name, if it is about one.
  std::string op{};
};

/// Where a model's nodes run when it is on a GPU.
struct NodeSites {
  std::map<std::string, int> on_device;  ///< How many there are of each operator.
  /// On the CPU, and harmless: they read shapes only, so nothing waits for the GPU.
  std::map<std::string, int> shape_arithmetic;
  std::map<std::string, int> on_host;
  std::vector<Obstacle> round_trips;  ///< Each makes the host wait for the GPU in mid-run.
};

/// From ONNX Runtime's own placement on a GPU.
NodeSites sort_nodes(std::span<const PlacedNode> nodes);

/// From the graph alone. It cannot know every operator and type that has no CUDA kernel.
NodeSites predict_sites(const onnx::Graph& graph);

}  // namespace ortlane
