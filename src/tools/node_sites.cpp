#include "tools/node_sites.h"

#include <algorithm>
#include <array>

#include "core/text.h"

namespace ortlane {
namespace {

constexpr std::string_view kDownloadRemedy =
    "Compute that value from shapes, make it an input, or fix it with --constants.";

/// The inputs, from `first` to `last`, that an operator's CUDA kernel reads on the host.
struct HostOperands {
  std::string_view op;
  std::size_t first;
  std::size_t last;
};

constexpr auto kHostOperands = std::to_array<HostOperands>({{"ConstantOfShape", 0, 0},
                                                            {"Expand", 1, 1},
                                                            {"OneHot", 1, 1},
                                                            {"Pad", 1, 3},
                                                            {"Range", 0, 2},
                                                            {"Reshape", 1, 1},
                                                            {"Resize", 1, 3},
                                                            {"Slice", 1, 4},
                                                            {"Split", 1, 1},
                                                            {"Squeeze", 1, 1},
                                                            {"Tile", 1, 1},
                                                            {"TopK", 1, 1},
                                                            {"Unsqueeze", 1, 1}});

bool is_read_on_host(const onnx::Node& node, std::size_t input) {
  const auto found = std::ranges::find(kHostOperands, node.op, &HostOperands::op);
  return found != kHostOperands.end() && input >= found->first && input <= found->last;
}

bool has_only_cpu_kernels(std::string_view op) {
  return op.starts_with("ai.onnx.ml.") || op.starts_with("String") || op == "RegexFullMatch" ||
         op == "TfIdfVectorizer";
}

/// What a value is made from. Each includes those before it.
enum class Made { from_constants, from_shapes, by_caller, on_device };

Obstacle about(const PlacedNode& node, std::string_view reason, std::string_view remedy) {
  return {describe(node), std::string(reason), std::string(remedy), node.name, node.op};
}

void add_host_node(NodeSites& sites, const PlacedNode& node) {
  ++sites.on_host[node.op];
  sites.round_trips.push_back(about(node, kHostNode.reason, kHostNode.remedy));
}

}  // namespace

NodeSites sort_nodes(std::span<const PlacedNode> nodes) {
  NodeSites sites;
  for (const PlacedNode& node : nodes) {
    if (node.op == "MemcpyToHost") {
      sites.round_trips.push_back(
          about(node, "hands data to the host in the middle of the run", kDownloadRemedy));
    } else if (!node.on_host) {
      ++sites.on_device[node.op];
    } else if (is_shape_arithmetic(node.op)) {
      ++sites.shape_arithmetic[node.op];
    } else {
      add_host_node(sites, node);
    }
  }
  return sites;
}

NodeSites predict_sites(const onnx::Graph& graph) {
  NodeSites sites;
  std::map<std::string, Made> values{{"", Made::from_constants}};
  for (const auto& [name, constant] : graph.initializers) values[name] = Made::from_constants;
  for (const onnx::Node& node : graph.nodes) {
    const PlacedNode named{.name = node.name, .domain = {}, .op = node.op};
    const auto has_body = [](const onnx::Attribute& attribute) { return !!attribute.graph; };
    // A body reads values that its node does not list.
    const bool opaque = std::ranges::any_of(node.attributes, has_body) ||
                        (node.inputs.empty() && node.op != "Constant");
    Made made = opaque ? Made::on_device : Made::from_constants;
    bool reads_shapes = false;
    bool is_sized = false;  // By an operand that its CUDA kernel takes on the host anyway.
    for (std::size_t index = 0; index < node.inputs.size(); ++index) {
      const Made input = values.try_emplace(node.inputs[index], Made::by_caller).first->second;
      made = std::max(made, input);
      reads_shapes |= input == Made::from_shapes;
      if (!is_read_on_host(node, index)) continue;
      is_sized |= input == Made::from_shapes;
      if (input != Made::on_device) continue;
      sites.round_trips.push_back(about(
          named, format("needs {} on the host, and the GPU computes it", quote(node.inputs[index])),
          kDownloadRemedy));
    }
    const bool measures = made != Made::from_constants && (node.op == "Shape" || node.op == "Size");
    const bool stays_with_shapes =
        reads_shapes && made != Made::on_device && !is_sized && is_shape_arithmetic(node.op);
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
    for (const std::string& output : node.outputs) {
      if (!output.empty()) values[output] = made;
    }
  }
  return sites;
}

}  // namespace ortlane
