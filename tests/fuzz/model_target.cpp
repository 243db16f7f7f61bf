#include "fuzz/take_apart.h"
#include "fuzz/targets.h"
#include "nodes/own_graph.h"
#include "onnx/file_kinds.h"
#include "onnx/messages.h"
#include "onnx/proto.h"
#include "rewrite/passes.h"
#include "rewrite/rewrite.h"
#include "rows/trace_graph.h"
#include "weights/constants.h"

namespace ortlane::fuzz {
namespace {

/// A load has these from ONNX Runtime.
std::vector<Port> declared_inputs(const Structure& structure) {
  std::vector<Port> inputs;
  for (wire::Reader model(structure.skeleton); const auto graph = model.next();) {
    if (graph->number != proto::kModelGraph) continue;
    for (wire::Reader reader(graph->bytes); const auto field = reader.next();) {
      if (field->number == proto::kGraphInput) inputs.push_back(onnx::read_port(field->bytes));
    }
  }
  return inputs;
}

/// With the rows on each input's first open axis, or else at a fixed batch size on its first axis.
void follow_rows(const onnx::ModelGraph& graph, const std::vector<Port>& inputs) {
  rows::Step::Setting setting{};
  rows::Facts feeds;
  for (const Port& port : inputs) {
    rows::Fact& fact = feeds[port.name] = {};
    if (!port.shape) continue;
    fact.shape.emplace();
    for (const Dimension& each : *port.shape) {
      const rows::Size open = fact.row_axis() ? rows::Size::unknown() : rows::Size::batch();
      fact.shape->push_back(each.size >= 0 ? rows::Size(each.size) : open);
    }
    if (&port != inputs.data() || fact.row_axis() || fact.shape->empty()) continue;
    setting.fixed_rows = port.shape->front().size;
    fact.shape->front() = rows::Size::batch();
  }
  rows::trace_graph(graph, std::move(feeds), setting);
}

void fix_last_input(Structure structure, const std::vector<Port>& inputs) try {
  const std::vector<float> one{1};
  if (inputs.empty()) return;
  fix_constants(structure, {{inputs.back().name, Tensor::copy_of(TensorView(one, {1}))}});
} catch (const Error& error) {
  if (error.code() != ErrorCode::invalid_argument) throw;
}

/// A load does this to the graph that ONNX Runtime has optimised.
void use_own_kernels(const Structure& structure) {
  nodes::OwnGraph own(structure);
  rewrite::spell_out_attention(own.graph);
  nodes::fuse_chains(own);
  nodes::replace_convolutions(own);
  own.graph.structure();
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
  structure.with_weights_as_inputs();
  return structure;
}

bool blames_the_model(const Error& error) {
  return error.code() == ErrorCode::invalid_model || error.code() == ErrorCode::unsupported;
}

bool model(std::string_view bytes) try {
  name_impostor(bytes);
  Structure structure = take_apart(bytes, Subgraphs::lift_weights);
  const std::vector<Port> inputs = declared_inputs(structure);
  fix_last_input(structure, inputs);
  if (const auto graph = onnx::read_graph(structure)) follow_rows(*graph, inputs);
  rewrite_model(structure, {.precision = Precision::fp16, .rewrites = {{"all", true}}});
  use_own_kernels(structure);
  return true;
} catch (const Error& error) {
  if (!blames_the_model(error)) throw;
  return false;
}

}  // namespace ortlane::fuzz
