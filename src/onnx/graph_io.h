#pragma once

#include <functional>
#include <memory>

#include "ir/graph.h"
#include "onnx/structure.h"

namespace ortlane::onnx {

/// Reads no weight. Throws `invalid_model` for damage or a cycle. Throws `WeightError` if inlining
/// the functions, as ONNX Runtime does at load, would go too deep or make too many nodes.
ir::Graph import_graph(const Structure& structure);
/// The same, but null in place of `invalid_model`: ONNX Runtime is left to judge such a model.
std::shared_ptr<const ir::Graph> try_import_graph(const Structure& structure);

/// The elements of a constant that is no weight. Empty for strings, for sparse and packed types,
/// and for too few elements.
std::optional<Tensor> read_elements(const ir::Constant& constant, const Structure& imported);

/// `imported` is what the graph came from, unchanged. It has the weights and the unparsed fields.
Structure export_graph(const ir::Graph& graph, const Structure& imported);

/// Imports the graph, applies `edit`, and exports the result.
Structure with_edited_graph(const Structure& structure,
                            const std::function<void(ir::Graph&)>& edit);

}  // namespace ortlane::onnx
