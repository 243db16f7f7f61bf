#include "analysis/placement.h"

#include <algorithm>

#include "core/text.h"
#include "ir/inference.h"
#include "ir/op_info.h"

namespace ortlane {
namespace {

constexpr std::string_view kDownloadRemedy =
    "Compute that value from shapes, make it an input, or fix it with --constants.";

bool has_only_cpu_kernels(std::string_view op) {
  return op.starts_with("ai.onnx.ml.") || op.starts_with("String") || op == "RegexFullMatch" ||
         op == "TfIdfVectorizer";
}

/// What a value is made from. Each includes those before it.
enum class Made { from_constants, from_shapes, by_caller, on_device };

void add_host_node(NodeSites& sites, const PlacedNode& node) {
  ++sites.on_host[node.op];
  sites.round_trips.push_back(diagnose_host_node(node));
}

}  // namespace

NodeSites count_sites(std::span<const PlacedNode> nodes) {
  NodeSites sites;
  for (const PlacedNode& node : nodes) {
    if (node.op == "MemcpyToHost") {
      sites.round_trips.push_back(
          diagnose(node, "hands data to the host in the middle of the run", kDownloadRemedy));
    } else if (!node.on_host) {
      ++sites.on_device[node.op];
    } else if (is_shape_arithmetic(node)) {
      ++sites.shape_arithmetic[node.op];
    } else {
      add_host_node(sites, node);
    }
  }
  return sites;
}

NodeSites predict_sites(const ir::Graph& graph,
                        const std::map<std::string, std::int64_t>& dimensions) {
  ir::ShapeInference types(graph);
  types.set_declared_inputs(dimensions);
  types.run();
  NodeSites sites;
  std::vector<Made> values(graph.values.size(), Made::from_constants);
  for (const auto& input : graph.main.inputs) {
    if (!graph[input.value].initializer) values[input.value.index] = Made::by_caller;
  }
  for (const ir::Node& node : graph.main.nodes) {
    // ONNX Runtime folds such a node, as when it reads only the fixed axes of a shape.
    if (node.outputs.size() == 1 && types[node.output()].integers()) continue;
    const PlacedNode named{.name = node.name, .domain = {}, .op = node.op};
    const bool opaque = node.has_blocks() || (node.inputs.empty() && node.op != "Constant");
    Made made = opaque ? Made::on_device : Made::from_constants;
    bool reads_shapes = false;
    bool is_sized = false;  // By an operand that its CUDA kernel takes on the host anyway.
    for (std::size_t index = 0; index < node.inputs.size(); ++index) {
      const Made input = values[node.inputs[index].index];
      made = std::max(made, input);
      reads_shapes |= input == Made::from_shapes;
      if (!ir::op_info(node.op).host_inputs.contains(index)) continue;
      is_sized |= input == Made::from_shapes;
      if (input != Made::on_device) continue;
      sites.round_trips.push_back(diagnose(named,
                                           format("needs {} on the host, and the GPU computes it",
                                                  quote(graph[node.inputs[index]].name)),
                                           kDownloadRemedy));
    }
    const bool measures = made != Made::from_constants && node.is("Shape Size");
    const bool stays_with_shapes =
        reads_shapes && made != Made::on_device && !is_sized && is_shape_arithmetic(named);
    if (measures || stays_with_shapes) {
      made = Made::from_shapes;
      ++sites.shape_arithmetic[node.op];
    } else if (made != Made::from_constants && has_only_cpu_kernels(node.op)) {
      made = Made::by_caller;  // On the host, as an input is.
      add_host_node(sites, named);
    } else if (made != Made::from_constants) {
      made = Made::on_device;
      ++sites.on_device[node.op];
    }
    for (const ir::ValueId output : node.outputs) {
      if (output) values[output.index] = made;
    }
  }
  return sites;
}

}  // namespace ortlane
