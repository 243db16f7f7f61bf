#include "analysis/capture_rules.h"

#include <algorithm>
#include <array>

#include "core/text.h"
#include "ir/inference.h"
#include "ir/op_info.h"

namespace ortlane {
namespace {

using namespace std::string_view_literals;

constexpr std::array kKnownDomains{""sv, "ai.onnx"sv, "ai.onnx.ml"sv, "com.microsoft"sv,
                                   "com.ms.internal.nhwc"sv};

// The releases on which the GPU suite has run the operators that have the trait `kStateless`.
constexpr std::array kTestedVersions{"1.31."sv, "1.32."sv};

bool has_trait(const PlacedNode& node, ir::OpTrait trait) {
  return ir::op_info(ir::qualified_op(node.domain, node.op)).has(trait);
}

/// Whether ONNX Runtime moves such a node to the CPU when it only works out shapes.
bool is_shape_arithmetic(const PlacedNode& node) { return has_trait(node, ir::kShapeArithmetic); }

/// For a node that computes on the CPU.
ir::Diagnostic diagnose_host_node(const PlacedNode& node) {
  return diagnose(
      node, "runs on the CPU, which a graph would skip",
      "Export it as operators and types that CUDA has, or move it into a model of its own, in a "
      "pipeline.");
}

/// Whether it is a custom operator that is not ours.
bool is_foreign(const PlacedNode& node) {
  return std::ranges::count(kKnownDomains, node.domain) == 0 && !ir::is_our_custom_op(node.op);
}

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

std::string describe(const PlacedNode& node) {
  if (node.name.empty()) return format("an unnamed {} node", printable(node.op));
  return format("the {} node {}", printable(node.op), quote(node.name));
}

ir::Diagnostic diagnose(const PlacedNode& node, std::string_view reason, std::string_view remedy) {
  return {describe(node), std::string(reason), std::string(remedy), node.name, node.op};
}

std::optional<ir::Diagnostic> check_capture(const PlacedNode& node) {
  if (is_foreign(node)) {
    return diagnose(node, "is a custom operator, which may do anything",
                    "Move it into a model of its own, in a pipeline.");
  }
  if (has_trait(node, ir::kBranches)) {
    return diagnose(node, "branches, and a graph would freeze one path",
                    "If an input or a size decides it, fix that with constants or dimensions. "
                    "Else export the model without the branch, or with the loop unrolled.");
  }
  if (has_trait(node, ir::kRandom)) {
    return diagnose(node, "draws random numbers, which a graph would repeat",
                    "Export the model for inference, or feed the numbers as an input.");
  }
  if (has_trait(node, ir::kDataDependentShape)) {
    return diagnose(node, "has an output whose shape depends on the data",
                    "Use a mask or TopK instead, or cut the model before it and join the parts "
                    "in a pipeline.");
  }
  if (has_trait(node, ir::kWritesToInputs)) {
    return diagnose(node, "writes to its inputs, of which a graph has only copies",
                    "Export the model with GroupQueryAttention.");
  }
  if (node.on_host && !is_shape_arithmetic(node)) return diagnose_host_node(node);
  return std::nullopt;
}

std::string find_capture_blocker(std::span<const PlacedNode> nodes) {
  if (std::ranges::all_of(nodes, &PlacedNode::on_host)) return "none of its nodes runs on the GPU";
  for (const auto& node : nodes) {
    if (const auto found = check_capture(node)) return found->text();
  }
  const auto download = std::ranges::find(nodes, "MemcpyToHost", &PlacedNode::op);
  if (download == nodes.end()) return {};
  return format("the node {} hands data to the host in the middle of the run",
                quote(download->name));
}

bool graphs_survive_other_shapes(std::span<const PlacedNode> nodes,
                                 std::string_view runtime_version) {
  const auto tested = [&](std::string_view prefix) { return runtime_version.starts_with(prefix); };
  return std::ranges::any_of(kTestedVersions, tested) &&
         std::ranges::all_of(nodes, [](const PlacedNode& node) {
           return node.on_host || has_trait(node, ir::kStateless) || ir::is_our_custom_op(node.op);
         });
}

bool graphs_need_their_thread(std::span<const PlacedNode> nodes) {
  return std::ranges::any_of(
      nodes, [](const PlacedNode& node) { return node.op.find("Attention") != std::string::npos; });
}

bool keeps_work_area(std::span<const PlacedNode> nodes) {
  return std::ranges::any_of(nodes, [](const PlacedNode& node) {
    return !node.on_host && has_trait(node, ir::kKeepsWorkArea);
  });
}

bool needs_single_session(std::span<const PlacedNode> nodes) {
  return std::ranges::any_of(nodes, [](const PlacedNode& node) {
    return is_foreign(node) || has_trait(node, ir::kRandom) ||
           (node.on_host && !is_shape_arithmetic(node));
  });
}

std::vector<InPlacePorts> find_in_place_ports(const ir::Graph& graph) {
  std::vector<InPlacePorts> found;
  const auto reads_elements = [](const ir::Node* node) { return !node->is("Shape Size"); };
  for (const ir::Node& node : graph.main.nodes) {
    const auto& [inputs, first_output, length_input] = ir::op_info(node.op).caches;
    if (length_input && !node.input(*length_input)) continue;
    for (std::size_t index = inputs.first; index < inputs.end; ++index) {
      const ir::Value& input = graph[node.input(index)];
      const ir::ValueId output = node.output(first_output + index - inputs.first);
      if (!output || input.is_output || std::ranges::count_if(input.uses, reads_elements) != 1)
        continue;
      found.push_back({input.name, graph[output].name});
    }
  }
  return found;
}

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
