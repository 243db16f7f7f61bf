#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "onnx/graph.h"

namespace ortlane::onnx {

/// An input and an output of a model that may be one buffer: a KV cache, to which one node appends.
struct InPlacePorts {
  std::string input;
  std::string output;
};

/// The values of the main graph that a node updates in place if its output is bound to them. Only
/// those count whose elements no other node reads. They need not be ports.
std::vector<InPlacePorts> find_in_place_ports(const ModelGraph& model);

/// Whether an operator of this name writes to its cache inputs, whatever its outputs are bound to.
bool writes_to_inputs(std::string_view op);

}  // namespace ortlane::onnx
