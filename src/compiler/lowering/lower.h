#pragma once

// Turns a graph into a program, for one set of feeds.

#include <map>
#include <set>

#include "compiler/program.h"
#include "ir/graph.h"
#include "onnx/structure.h"

namespace ortlane::compiler {

/// A model to compile.
struct Source {
  Structure structure;
  std::map<std::string, Tensor> weights;  ///< One for each of the structure's, by name.
  std::set<std::string> nodes_on_host{};  ///< The names of those that ONNX Runtime runs on the CPU.
};

/// What a program is compiled for.
struct Binding {
  struct Feed {
    std::string name;
    DType dtype = DType::undefined;
    Shape shape;
    Tensor value{};  ///< For a feed that is part of the plan's key, and so a constant here.
    bool is_on_device = true;
    Sizes varying{};  ///< If any size varies: the shape at run time, in terms of `sizes`.
  };

  std::vector<Feed> feeds;
  std::vector<std::string> fetches;
  bool must_be_whole = false;  ///< No node may be left to ONNX Runtime.
  /// The feeds' `shape` is that of their example. With any such size, the program must be whole.
  RuntimeSizes sizes{};
  std::int64_t requests = 1;  ///< With such sizes: how many requests can share a launch.
};

struct RuntimeNode {
  const ir::Node* node = nullptr;
  std::string reason;  ///< Worded to follow the node's name.
};

/// A value of the graph that a tensor with `Role::port` holds.
struct PortValue {
  ir::ValueId id;
  std::string name;
  Sizes shape;
};

/// A program, and how it stands to its graph.
struct Lowered {
  Program program;
  std::map<TensorId, PortValue> ports{};
  std::vector<RuntimeNode> runtime_nodes{};
  /// The short values that were computed here, and that nodes of ONNX Runtime read.
  std::map<ir::ValueId, Tensor> folded{};
};

/// Whether the node's operator has a lowering, and it draws no random numbers. The count that a
/// NonZero finds must not be needed on the host.
bool may_compile(const ir::Graph& graph, const ir::Node& node);
/// Whether that holds for every node, and no branch depends on the values of an input of floats.
bool may_compile_whole(const ir::Graph& graph);
/// The inputs whose values, and not only shapes, decide which branch an If takes. A program is
/// compiled for one value of each.
std::set<std::string> inputs_deciding_branches(const ir::Graph& graph);

/// `graph` was imported from `source`, and the result points into it. It has a kernel for each
/// loop.
Lowered lower(const ir::Graph& graph, const Source& source, const Binding& binding,
              const Target& target);

}  // namespace ortlane::compiler
