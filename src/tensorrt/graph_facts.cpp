#include "tensorrt/graph_facts.h"

#include <algorithm>
#include <map>

#include "core/text.h"
#include "ir/inference.h"
#include "ir/op_info.h"
#include "onnx/graph_io.h"
#include "onnx/proto.h"
#include "runtime/providers.h"
#include "tensorrt/profiles.h"

namespace ortlane::tensorrt {
namespace {

constexpr std::string_view kPluginDomain = "trt.plugins";
constexpr std::string_view kPrecompiled = "com.microsoft.EPContext";

class PortsStage final : public Stage {
 public:
  PortsStage(Signature signature, std::shared_ptr<const ir::Graph> graph, Device* device)
      : signature_(std::move(signature)),
        graph_(std::move(graph)),
        device_(device),
        rules_{.not_capturable_reason = "it runs nothing",
               .feeds = std::vector(signature_.feed_count(), FeedRole::device)} {}

  const Signature& signature() const override { return signature_; }
  Device* device() const override { return device_; }
  const CaptureRules& capture_rules() const override { return rules_; }
  StageInfo info() const override { return {.is_model = true, .graph = graph_.get()}; }

  std::vector<Value> run(const Request& /*request*/) override { refuse(); }
  std::unique_ptr<Session> open_on(StreamHandle /*stream*/) override { refuse(); }

 private:
  [[noreturn]] static void refuse() {
    fail(ErrorCode::unsupported, "Only TensorRT can run this model's nodes.");
  }

  Signature signature_;
  std::shared_ptr<const ir::Graph> graph_;
  Device* device_;
  CaptureRules rules_;
};

}  // namespace

bool needs_tensorrt(const ir::Graph& graph) {
  bool found = false;
  ir::for_each_node(graph, [&](const ir::Node& node) {
    found |= node.domain == kPluginDomain || node.op == kPrecompiled;
    if (node.op != kPrecompiled || node.integer("embed_mode", 1) != 0) return;
    fail(ErrorCode::unsupported,
         "The model's precompiled engine is in a file of its own. Load the original model, whose "
         "engines ortlane caches, or precompile it with trt_ep_context_embed_mode=1.");
  });
  return found;
}

// ONNX Runtime reads the ports from a model without nodes, in which each output is an input too.
std::shared_ptr<Stage> ports_stage(const ModelSource& source, const Structure& structure,
                                   const Options& options, Device* device) {
  std::size_t own_inputs = 0;
  const Structure hollow = onnx::with_edited_graph(structure, [&](ir::Graph& graph) {
    ir::Block& main = graph.main;
    std::erase_if(main.inputs, [&](const auto& input) { return graph[input.value].initializer; });
    own_inputs = main.inputs.size();
    for (const ir::Declaration& output : main.outputs) {
      if (std::ranges::count(main.inputs, output.value, &ir::Declaration::value) > 0) continue;
      main.inputs.push_back(output);
    }
    main.nodes.clear();
    main.initializers.clear();
    graph.functions.clear();
  });
  const auto reader = cpu_provider({.threads = 1, .dimensions = options.dimensions});
  Signature signature =
      reader->open({source.rewritten(hollow.skeleton, {})}, std::nullopt)->signature();
  signature.inputs.resize(own_inputs);
  return std::make_shared<PortsStage>(std::move(signature), onnx::try_import_graph(structure),
                                      device);
}

void name_input_axes(ir::Graph& graph) {
  for (ir::Declaration& input : graph.main.inputs) {
    for (std::size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
      Dimension& dimension = (*input.shape)[axis];
      if (dimension.size >= 0 || !dimension.name.empty()) continue;
      dimension.name = format("{}_{}_{}", graph.name_prefix, input.value.index, axis);
      input.source.clear();
    }
  }
}

std::string declare_inner_axes(const ir::Graph& graph) {
  using wire::bytes_field;
  ir::ShapeInference types(graph);
  types.set_declared_inputs();
  types.run();
  std::string declarations;
  for (const ir::Node& node : graph.main.nodes) {
    for (const ir::ValueId id : node.outputs) {
      const ir::ValueInfo& info = types[id];
      if (!id || graph[id].is_output || !info.shape || info.dtype == DType::undefined) continue;
      std::string axes;
      for (std::size_t axis = 0; axis < info.rank(); ++axis) {
        const std::string name = format("{}_{}_{}", graph.name_prefix, id.index, axis);
        axes += bytes_field(proto::kShapeDimension, bytes_field(proto::kDimensionName, name));
      }
      const std::string tensor =
          wire::integer_field(proto::kTypeElement, static_cast<std::uint64_t>(info.dtype)) +
          bytes_field(proto::kTypeShape, axes);
      declarations +=
          bytes_field(proto::kGraphValueInfo,
                      bytes_field(proto::kPortName, graph[id].name) +
                          bytes_field(proto::kPortType, bytes_field(proto::kTypeTensor, tensor)));
    }
  }
  return bytes_field(proto::kModelGraph, declarations);  // Protobuf merges it into the first.
}

std::set<std::string> names_outside_subgraphs(const ir::Graph& graph) {
  std::map<std::string, int> uses;
  ir::for_each_node(graph, [&](const ir::Node& node) { ++uses[node.name]; });
  std::set<std::string> names;
  for (const ir::Node& node : graph.main.nodes) {
    if (!node.name.empty() && uses[node.name] == 1) names.insert(node.name);
  }
  return names;
}

// When the provider takes an If, a Loop or a Scan, it lists each node of the body as a part of its
// own, though one engine has them all. A part does not say which graph it is in.
std::size_t count_engines(const std::vector<PlacedNode>& nodes,
                          const std::set<std::string>& outer_names) {
  std::map<std::size_t, std::vector<const PlacedNode*>> parts;
  bool has_bodies = false;
  for (const PlacedNode& node : nodes) {
    const std::string op = ir::qualified_op(node.domain, node.op);
    if (node.provider != kProviderName || op == kPrecompiled) continue;
    parts[node.part].push_back(&node);
    has_bodies |= ir::op_info(op).has(ir::kBranches);
  }
  const auto is_engine = [&](const auto& part) {
    return !has_bodies || part.second.size() > 1 || outer_names.contains(part.second[0]->name);
  };
  return std::max<std::size_t>(std::ranges::count_if(parts, is_engine), has_bodies ? 1 : 0);
}

}  // namespace ortlane::tensorrt
