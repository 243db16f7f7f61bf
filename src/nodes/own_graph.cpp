#include "nodes/own_graph.h"

#include "core/text.h"
#include "onnx/own_nodes.h"

namespace ortlane::nodes {
namespace {

void add_node(OwnGraph& own, const rewrite::Node& like, rewrite::Names inputs, std::string output,
              DType dtype, KernelOp computation) {
  const char* op = onnx::own_operator(dtype, !computation.compute);
  own.graph.add(rewrite::make_node(
      format("{}/{}", own.graph.new_name(), like.name()), format("{}.{}", onnx::kOwnDomain, op),
      std::move(inputs), {std::move(output)},
      rewrite::integer_attribute(onnx::kOwnIndex, std::ssize(own.computations))));
  own.computations.push_back(std::move(computation));
}

}  // namespace

void OwnGraph::replace(const rewrite::Node& old, rewrite::Names inputs, DType dtype,
                       KernelOp computation) {
  add_node(*this, old, std::move(inputs), old.output(), dtype, std::move(computation));
}

std::string OwnGraph::check(const rewrite::Node& reader, rewrite::Names inputs, DType dtype,
                            std::function<Shape(Feeds)> check) {
  std::string output = graph.new_name();
  add_node(*this, reader, std::move(inputs), output, dtype, {{}, std::move(check)});
  return output;
}

}  // namespace ortlane::nodes
