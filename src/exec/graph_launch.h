#pragma once

#include <vector>

#include "exec/device_context.h"
#include "exec/graph_capture.h"

namespace ortlane {

class EventTimer;

/// Takes one request through a graph: its inputs in, the launch, its outputs out. It waits for the
/// GPU unless the request has a stream and leaves all its results on the device. An event timer, if
/// given, times each step.
std::vector<Value> launch_graph(const CapturedGraph& captured, DeviceContext& context,
                                const Signature& signature, const Request& request,
                                EventTimer* event_timer = nullptr);

/// Where one launch of a graph for a range has the tensors that it copies.
struct PackedPorts {
  IoPacking inputs;  ///< The first is the port table.
  IoPacking outputs;
  std::byte* input_buffer = nullptr;
  std::byte* output_buffer = nullptr;
  std::vector<std::shared_ptr<Buffer>> buffers{};  ///< That hold those two, if the graph does not.
};

/// The same for such a launch. The kernels write a fetch that has no region to its `into`.
std::vector<Value> launch_packed(const CapturedGraph& captured, PackedPorts ports,
                                 DeviceContext& context, const Request& request,
                                 EventTimer* event_timer);

}  // namespace ortlane
