#pragma once

#include <optional>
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

/// Such as `the NonZero node "finder"`.
std::string describe(const PlacedNode& node);

struct Objection {
  std::string_view reason;  ///< Worded to follow the node's name.
  std::string_view remedy;
};

inline constexpr Objection kHostNode{
    "runs on the CPU, which a graph would skip",
    "Export it as operators and types that CUDA has, or move it into a model of its own, in a "
    "pipeline."};

/// Why a graph cannot hold this node, if it cannot.
std::optional<Objection> objection_to(const PlacedNode& node);

/// Whether ONNX Runtime moves such a node to the CPU when it only works out shapes.
bool is_shape_arithmetic(std::string_view op);

/// Why a model with these nodes must not be captured, naming the node. Empty if none is known to
/// stand in the way; the capture itself is still checked.
std::string find_capture_blocker(std::span<const PlacedNode> nodes);

/// Whether an operator of this name may draw random numbers.
bool is_random(std::string_view op);

/// Whether a session's graphs stay valid after it has run other shapes. Many kernels keep state
/// for their last shape only, such as cuDNN plans, which a graph goes on using.
bool graphs_survive_other_shapes(std::span<const PlacedNode> nodes,
                                 std::string_view runtime_version);

/// The operators that pass that test. The GPU suite runs each of them, and their fusions.
std::span<const std::string_view> stateless_operators();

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

}  // namespace ortlane
