#pragma once

// Cuts a graph that cannot be compiled whole into pieces that can, with eager pieces between them.

#include "ir/graph.h"
#include "onnx/structure.h"

namespace ortlane::compiler {

/// A part of a graph that runs as a model of its own. A size that an eager piece has computed from
/// the data reaches the later pieces as the shape of an input.
struct Piece {
  /// In the graph's order. What follows from shapes and constants is in each piece that reads it.
  std::vector<const ir::Node*> nodes{};
  ir::ValueIds inputs{};   ///< The values that it takes from earlier pieces.
  ir::ValueIds outputs{};  ///< For later pieces, or for the caller.
  /// Why it runs eagerly, naming a node. Empty for a piece that is to be compiled.
  std::string eager_reason{};
};

/// The pieces, in the order in which they run. There are none for a graph that may compile whole,
/// that has too little to compile, or that would fall into too many.
std::vector<Piece> cut_into_pieces(const ir::Graph& graph);

/// The piece as a model, with `inputs` declaring the values of `Piece::inputs`. `graph` was
/// imported from `imported`, and is unchanged afterwards.
Structure export_piece(ir::Graph& graph, const Structure& imported, const Piece& piece,
                       const std::vector<ir::Declaration>& inputs);

}  // namespace ortlane::compiler
