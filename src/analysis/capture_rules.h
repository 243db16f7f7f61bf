#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace ortlane {

namespace ir {
struct Graph;
}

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

/// Such as `the NonZero node "finder"`.
std::string describe(const PlacedNode& node);

/// Why a CUDA graph cannot hold this node, if it cannot.
std::optional<ir::Diagnostic> check_capture(const PlacedNode& node);
ir::Diagnostic diagnose(const PlacedNode& node, std::string_view reason, std::string_view remedy);

/// Why a model with these nodes must not be captured, naming the node. Empty if none is known to
/// stand in the way; the capture itself is still checked.
std::string find_capture_blocker(std::span<const PlacedNode> nodes);

/// Whether a session's graphs stay valid after it has run other shapes. Many kernels keep state
/// for their last shape only, such as cuDNN plans, which a graph goes on using.
bool graphs_survive_other_shapes(std::span<const PlacedNode> nodes,
                                 std::string_view runtime_version);

/// Whether a graph dies with the thread that recorded it. The attention operators keep cuDNN's
/// plans in thread-local storage, and a replay without them gives a wrong answer or crashes.
bool graphs_need_their_thread(std::span<const PlacedNode> nodes);

/// Whether a kernel computes in device memory that it keeps from one run to the next, as cuFFT's
/// plans do. Two runs of one session at once then overwrite each other's data.
bool keeps_work_area(std::span<const PlacedNode> nodes);

/// Whether eager runs must all go to one session, as they do in plain ONNX Runtime. Further
/// sessions would repeat a node's random numbers, split a custom operator's state, and each need a
/// thread pool for the nodes that compute on the CPU.
bool needs_single_session(std::span<const PlacedNode> nodes);

/// An input and an output of a model that may be one buffer: a KV cache, to which one node appends.
struct InPlacePorts {
  std::string input;
  std::string output;
};

/// The values of the main graph that a node updates in place if its output is bound to them. Only
/// those count whose elements no other node reads. They need not be ports.
std::vector<InPlacePorts> find_in_place_ports(const ir::Graph& graph);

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
