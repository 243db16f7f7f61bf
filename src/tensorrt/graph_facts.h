#pragma once

// What the provider needs to be told about a graph, and what it does not tell.

#include <memory>
#include <set>
#include <string>

#include "exec/stage.h"
#include "ir/graph.h"
#include "onnx/structure.h"

namespace ortlane::tensorrt {

/// Whether a node is one of TensorRT's plugins or a precompiled engine, which nothing else can
/// open. Throws `unsupported` for an engine that is in a file of its own.
bool needs_tensorrt(const ir::Graph& graph);

/// For such a model: a stage that has its ports and its graph, and runs nothing.
std::shared_ptr<Stage> ports_stage(const ModelSource& source, const Structure& structure,
                                   const Options& options, Device* device);

/// Gives a name to each open axis of an input that has none.
void name_input_axes(ir::Graph& graph);

/// Fields to append to the model, which declare each inner tensor of a known rank with a name for
/// every axis. ONNX Runtime puts the sizes that it infers in their place.
std::string declare_inner_axes(const ir::Graph& graph);

/// The names that only nodes of the main graph have.
std::set<std::string> names_outside_subgraphs(const ir::Graph& graph);

/// The least number of engines that the provider must have built for a session with these nodes.
/// `outer_names` is the result of `names_outside_subgraphs`.
std::size_t count_engines(const std::vector<PlacedNode>& nodes,
                          const std::set<std::string>& outer_names);

}  // namespace ortlane::tensorrt
