#include "nodes/own_graph.h"

#include "core/text.h"
#include "onnx/own_nodes.h"

namespace ortlane::nodes {

void OwnGraph::replace(const rewrite::Node& old, rewrite::Names inputs, DType dtype,
                       Computation computation) {
  graph.add(rewrite::make_node(
      format("{}/{}", graph.new_name(), old.name()),
      format("{}.{}", onnx::kOwnDomain, onnx::own_operator(dtype)), std::move(inputs),
      {old.output()}, rewrite::integer_attribute(onnx::kOwnIndex, std::ssize(computations))));
  computations.push_back(std::move(computation));
}

}  // namespace ortlane::nodes
