#include "tools/tier_preview.h"

#include "compiler/compiler.h"
#include "compiler/lowering/pieces.h"
#include "core/dtypes.h"
#include "core/text.h"
#include "ir/op_info.h"
#include "onnx/graph_io.h"
#include "tools/examples.h"
#include "tools/split_options.h"
#include "weights/open_model.h"
#include "weights/sources.h"

namespace ortlane {
namespace {

using ValueNames = std::set<std::string, std::less<>>;

/// What a load would give the compiler.
struct CompilerInput {
  compiler::Source source;
  ValueNames read_on_host{};
  compiler::Target target{};
};

CompilerInput input_on_device(const ModelSource& source, const Provider& provider,
                              const Options& options) {
  Report report;
  const auto budget = std::make_shared<MemoryBudget>(provider.device(), options.memory_limit);
  OpenedModel opened = open_model(source, provider, budget, options, report);
  CompilerInput input{.source = std::move(opened.compiler_source.value()),
                      .target = provider.compiler_backend()->target()};
  const Placement placement = opened.session->placement();
  for (const PlacedNode& node : placement.nodes) {
    if (node.on_host) input.source.nodes_on_host.insert(node.name);
  }
  const auto& host_feeds = placement.host_feeds;
  for (std::size_t index = 0; index < host_feeds.size(); ++index) {
    const std::string& name = opened.session->signature().feed(index).name;
    if (host_feeds[index] && opened.used_names.contains(name)) input.read_on_host.insert(name);
  }
  return input;
}

CompilerInput predicted_input(const ModelSource& source, const Options& options) {
  Structure structure = parse_model(source).structure;
  fix_constants(structure, options.constants);
  rewrite_model(structure, with_gpu_rewrites(options));
  CompilerInput input{.source = {structure, {}},
                      .target = {.allows_tf32 = options.precision != Precision::fp32}};
  static std::byte never_read;
  for (const Weight& weight : structure.weights) {
    input.source.weights[weight.name] =
        Tensor::wrap(&never_read, weight.dtype, weight.shape, Location::cuda(0));
  }
  const ir::Graph graph = onnx::import_graph(structure);
  for (const ir::Node& node : graph.main.nodes) {
    for (std::size_t index = 0; index < node.inputs.size(); ++index) {
      if (ir::op_info(node.op).host_inputs.contains(index))
        input.read_on_host.insert(graph[node.inputs[index]].name);
    }
  }
  return input;
}

}  // namespace

CutPreview preview_cutting(const ModelSource& source, const Options& options) try {
  const ir::Graph graph = onnx::import_graph(predicted_input(source, options).source.structure);
  CutPreview found{compiler::may_compile_whole(graph)};
  const std::vector<compiler::Piece> pieces = compiler::cut_into_pieces(graph);
  if (pieces.empty()) return found;
  std::vector<std::string> tiers;
  tiers.reserve(pieces.size());
  for (const compiler::Piece& piece : pieces) {
    const std::string& reason = piece.eager_reason;
    tiers.push_back(format("piece {} is {}", tiers.size(),
                           reason.empty() ? "compiled" : "eager, since " + reason));
  }
  found.in_pieces = {"in pieces", join(tiers, "; ")};
  return found;
} catch (const Error&) {
  return {};  // A load leaves a model that it cannot take apart to ONNX Runtime.
}

Inputs find_example(const std::filesystem::path& file, const Options& options,
                    const Shapes& stated) {
  Options plain = loading_options(options);
  plain.constants = options.constants;
  plain.graphs = Graphs::off;
  const Model model = Model::load(file, plain);
  const Baseline baseline([&](const Inputs& inputs) { return model.run(inputs); },
                          signature_of(model), model, {});
  Examples examples(model, options, baseline, {.shapes = {stated}});
  return examples.next_sample(examples.shapes().front()).inputs;
}

TierPreview preview_compiling(const ModelSource& source, const Provider& provider,
                              const Options& options, const Inputs& example, bool can_be_captured) {
  const CompilerInput input = provider.device() != nullptr
                                  ? input_on_device(source, provider, options)
                                  : predicted_input(source, options);
  TierPreview found{.tier = "compiled"};
  compiler::Binding binding;
  binding.must_be_whole = !can_be_captured;
  const ir::Graph graph = onnx::import_graph(input.source.structure);
  const std::set<std::string> deciding = compiler::inputs_deciding_branches(graph);
  for (const Input& feed : example) {
    const TensorView& tensor = feed.tensor();
    found.shapes[feed.name()] = tensor.shape();
    const bool is_by_value = can_be_captured
                                 ? input.read_on_host.contains(feed.name())
                                 : deciding.contains(feed.name()) && !holds_floats(tensor.dtype());
    binding.feeds.push_back({feed.name(), tensor.dtype(), tensor.shape(),
                             is_by_value ? Tensor::copy_of(tensor) : Tensor()});
  }
  for (const ir::Declaration& output : graph.main.outputs)
    binding.fetches.push_back(graph[output.value].name);
  try {
    auto [kernels, runtime_nodes] = compiler::preview(input.source, binding, input.target);
    found.kernels = kernels;
    found.runtime_nodes = std::move(runtime_nodes);
  } catch (const Error& refusal) {
    found.tier = can_be_captured ? "captured" : "eager";
    found.reason = refusal.what();
  }
  return found;
}

}  // namespace ortlane
