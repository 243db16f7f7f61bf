#include "analysis/batch_checker.h"
#include "fuzz/take_apart.h"
#include "fuzz/targets.h"
#include "onnx/file_kinds.h"
#include "onnx/graph_io.h"
#include "onnx/structure.h"
#include "passes/pipeline.h"
#include "weights/sources.h"

namespace ortlane::fuzz {
namespace {

/// With the rows on each input's first open axis, or else at a fixed batch size on its first axis.
void follow_rows(const ir::Graph& graph) {
  std::int64_t fixed_rows = 0;
  std::vector<ir::ValueInfo> feeds;
  for (const ir::Declaration& port : graph.main.inputs) {
    ir::ValueInfo& feed = feeds.emplace_back(ir::ValueInfo{port.dtype});
    if (!port.shape) continue;
    feed.shape.emplace();
    for (const Dimension& each : *port.shape) {
      const ir::SymDim open = feed.row_axis() ? ir::SymDim::unknown() : ir::SymDim::batch();
      feed.shape->push_back(each.size >= 0 ? each.size : open);
    }
    if (feeds.size() > 1 || feed.row_axis() || feed.shape->empty()) continue;
    fixed_rows = port.shape->front().size;
    feed.shape->front() = ir::SymDim::batch();
  }
  analysis::RowIndexChecker checker(feeds);
  ir::ShapeInference types(graph, &checker, fixed_rows);
  for (std::size_t at = 0; at < feeds.size(); ++at)
    types.set(graph.main.inputs[at].value, feeds[at]);
  types.run();
}

std::string printed(const ir::Graph& graph) {
  ir::ShapeInference types(graph);
  types.set_declared_inputs();
  types.run();
  return print(graph, types);
}

void check_round_trip(const ir::Graph& graph, const Structure& structure) {
  const Structure exported = onnx::export_graph(graph, structure);
  const auto again = onnx::try_import_graph(exported);
  require(again != nullptr, "An exported graph can be imported.");
  require(printed(*again) == printed(graph), "Export and import leave a graph as it is.");
  require(onnx::export_graph(*again, exported).skeleton == exported.skeleton,
          "A second export gives the same bytes.");
}

void fix_last_input(Structure structure, const ir::Graph& graph) try {
  const std::vector<float> one{1};
  if (graph.main.inputs.empty()) return;
  const std::string& name = graph[graph.main.inputs.back().value].name;
  fix_constants(structure, {{name, Tensor::copy_of(TensorView(one, {1}))}});
} catch (const Error& error) {
  if (error.code() != ErrorCode::invalid_argument) throw;
}

/// A load does this to the graph that ONNX Runtime has optimised.
void use_own_kernels(const Structure& structure) {
  for (const PassPhase phase : {PassPhase::main, PassPhase::fallback}) {
    run_passes(phase, structure, {.rewrites = {{"all", true}}});
  }
}

}  // namespace

Structure take_apart(std::string_view bytes, Subgraphs subgraphs) {
  static const std::string zeros(8192, '\0');
  const auto find_file = [](const std::string& /*location*/) {
    return std::make_shared<const DataFile>(std::string_view(zeros));
  };
  Structure structure =
      read_structure(std::make_shared<const DataFile>(bytes), 0, find_file, subgraphs);
  for (const Weight& weight : structure.weights) {
    require(weight.offset + weight.bytes <= weight.file->size(), "A weight is inside its file.");
  }
  structure.assemble(inline_data);

  return structure;
}

bool blames_the_model(const Error& error) {
  return error.code() == ErrorCode::invalid_model || error.code() == ErrorCode::unsupported;
}

bool model(std::string_view bytes) try {
  name_impostor(bytes);
  Structure structure = take_apart(bytes, Subgraphs::lift_weights);
  const ir::Graph graph = onnx::import_graph(structure);
  check_round_trip(graph, structure);
  fix_last_input(structure, graph);
  follow_rows(graph);
  rewrite_model(structure, {.precision = Precision::fp16, .rewrites = {{"all", true}}});
  use_own_kernels(structure);
  return true;
} catch (const Error& error) {
  if (!blames_the_model(error)) throw;
  return false;
}

}  // namespace ortlane::fuzz
