#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ortlane {

/// A node as ONNX Runtime placed it, after inlining and constant folding. Kernels are
/// fused already if the session was opened from an optimised graph.
struct PlacedNode {
  std::string name;
  std::string domain;
  std::string op;
  bool on_host = false;
  std::string provider{};  ///< Such as "CUDAExecutionProvider".
  std::size_t part = 0;    ///< The nodes that a provider compiles as one have the same.
};

/// Why a model with these nodes must not be captured, naming the node. Empty if none is known to
/// stand in the way; the capture itself is still checked.
std::string find_capture_blocker(std::span<const PlacedNode> nodes);

/// Whether a session's graphs stay valid after it has run other shapes. Many kernels keep state
/// for their last shape only, such as cuDNN plans, which a graph goes on using.
bool graphs_survive_other_shapes(std::span<const PlacedNode> nodes,
                                 std::string_view runtime_version);

/// The operators that pass that test. The GPU suite runs each of them, and their fusions.
std::span<const std::string_view> stateless_operators();

}  // namespace ortlane
