#include "compiler/lowering/pieces.h"

#include <algorithm>
#include <cmath>

#include "compiler/lowering/builder.h"
#include "compiler/lowering/lower.h"
#include "core/dtypes.h"
#include "ir/inference.h"
#include "ir/op_info.h"
#include "onnx/graph_io.h"

namespace ortlane::compiler {
namespace {

// Fewer nodes cost less to run eagerly than two more sessions do, unless one is a convolution.
constexpr std::size_t kMinCompiledNodes = 40;
// Each piece has a session, and the host waits for the GPU after each.
constexpr std::size_t kMaxPieces = 12;
constexpr std::int64_t kMaxCompiledLstmSteps = 8;

bool is_convolution(const ir::Node& node) { return node.op.find("Conv") != std::string::npos; }
ir::ValueIds reads_of(const ir::Node& node) { return joined(node.inputs, node.implicit_inputs); }

class Cutter {
 public:
  explicit Cutter(const ir::Graph& graph) : graph_(graph) {
    types_.set_declared_inputs();
    types_.run();
    for (const ir::Node& node : graph.main.nodes) classify(node);
    keep_rounding_eager();
  }

  std::vector<Piece> run() {
    if (!needs_cutting() || !schedule()) return {};
    sink_fixed_shapes();
    const auto compiled = std::ranges::count_if(
        piece_of_, [&](const auto& each) { return pieces_[each.second].eager_reason.empty(); });
    if (std::cmp_less(compiled, kMinCompiledNodes)) return {};
    collect();
    std::erase_if(pieces_, [](const Piece& piece) { return piece.outputs.empty(); });
    return pieces_.size() > 1 ? std::move(pieces_) : std::vector<Piece>();
  }

 private:
  using Nodes = std::set<const ir::Node*>;

  bool follows_from_shapes(ir::ValueId id) const {
    return !id || graph_[id].initializer || shape_nodes_.contains(graph_[id].producer);
  }

  bool has_fixed_shape(ir::ValueId id) const {
    return !id || (types_[id].shape && ir::constants(*types_[id].shape));
  }

  bool takes_size_from_data(const ir::Node& node) const {
    for (std::size_t at = 0; at < node.inputs.size(); ++at) {
      const bool is_size =
          ir::op_info(node.op).host_inputs.contains(at) && !(node.is("Pad") && at == 2);
      if (is_size && !follows_from_shapes(node.inputs[at])) return true;
    }
    return false;
  }

  bool scales_by_fraction(const ir::Node& node) const {
    const auto& scales = graph_[node.input(node.inputs.size() == 2 ? 1 : 2)].initializer;
    return scales && std::ranges::any_of(scales->floats,
                                         [](double scale) { return scale != std::floor(scale); });
  }

  /// Why the node would keep its piece from being compiled for a range of sizes. Null if nothing
  /// is known to.
  const char* find_obstacle(const ir::Node& node) const {
    if (ir::draws_random_numbers(node)) return "draws random numbers, which a graph would repeat";
    if (has_trait(node, ir::kBranches)) return "branches, and a graph would freeze one path";
    if (!may_compile(graph_, node)) {
      return has_trait(node, ir::kDataDependentShape)
                 ? "has an output whose shape depends on the data"
                 : "has an operator that is not compiled";
    }
    if (takes_size_from_data(node)) return "takes a size from the data";
    if (node.is("LSTM")) {
      const ir::ValueInfo& x = types_[node.input(0)];
      const auto steps = x.rank() > 0 ? x.shape->front().constant() : std::nullopt;
      if (!steps || *steps > kMaxCompiledLstmSteps) return "may have more than 8 steps";
    }
    if (node.is("Resize Upsample") && !has_fixed_shape(node.input(0)) && scales_by_fraction(node))
      return "scales a size that varies by a fraction";
    return nullptr;
  }

  void classify(const ir::Node& node) {
    const auto is_known = [&](ir::ValueId id) { return follows_from_shapes(id); };
    if (const char* obstacle = find_obstacle(node)) {
      eager_reasons_[&node] = obstacle;
    } else if (node.is("Shape Size") || (!node.is("NonZero") && !is_convolution(node) &&
                                         std::ranges::all_of(node.inputs, is_known))) {
      shape_nodes_.insert(&node);
    }
  }

  /// A last bit may change what floats round to, or how they compare. A compiled piece that gave
  /// such a result would fail its check by chance, so the eager piece that needs it computes it.
  void keep_rounding_eager() {
    Nodes lead_to_eager;  // Without a convolution on the way.
    Nodes lead_exactly;   // Without a float on the way.
    const auto is_computed_float = [&](ir::ValueId id) {
      return holds_floats(types_[id].dtype) && !follows_from_shapes(id);
    };
    for (auto node = graph_.main.nodes.rbegin(); node != graph_.main.nodes.rend(); ++node) {
      if (shape_nodes_.contains(&*node) || is_convolution(*node)) continue;
      for (const ir::ValueId id : node->outputs) {
        const bool is_exact = types_[id].dtype != DType::undefined && !is_computed_float(id);
        for (const ir::Node* use : graph_[id].uses) {
          const bool is_eager = eager_reasons_.contains(use);
          if (is_eager || lead_to_eager.contains(use)) lead_to_eager.insert(&*node);
          if (is_exact && (is_eager || lead_exactly.contains(use))) lead_exactly.insert(&*node);
        }
      }
      if ((lead_to_eager.contains(&*node) && node->is("Ceil Floor Round")) ||
          (lead_exactly.contains(&*node) && std::ranges::any_of(node->inputs, is_computed_float))) {
        eager_reasons_.try_emplace(&*node, "rounds values for a node that is not compiled");
      }
    }
  }

  /// Inside an If, a size may come from an input that is part of the plan's key.
  bool needs_cutting() const {
    const auto& nodes = graph_.main.nodes;
    return !may_compile_whole(graph_) || (std::ranges::none_of(nodes, &ir::Node::has_blocks) &&
                                          std::ranges::any_of(nodes, [&](const auto& node) {
                                            return takes_size_from_data(node);
                                          }));
  }

  /// The nodes without a piece that `admits` takes, and that read only from each other and from the
  /// pieces so far. Shape arithmetic is passed through, and is left out.
  Nodes find_ready(const std::function<bool(const ir::Node&)>& admits) const {
    Nodes ready;
    const auto is_made = [&](ir::ValueId id) {
      const ir::Node* producer = graph_[id].producer;
      return producer == nullptr || piece_of_.contains(producer) || ready.contains(producer);
    };
    for (const ir::Node& node : graph_.main.nodes) {
      if (!piece_of_.contains(&node) && (shape_nodes_.contains(&node) || admits(node)) &&
          std::ranges::all_of(reads_of(node), is_made)) {
        ready.insert(&node);
      }
    }
    std::erase_if(ready, [&](const ir::Node* node) { return shape_nodes_.contains(node); });
    return ready;
  }

  void place(const Nodes& nodes, bool is_eager) {
    if (pieces_.empty() || pieces_.back().eager_reason.empty() == is_eager)
      pieces_.push_back({.eager_reason = is_eager ? "it is too small to be worth compiling" : ""});
    for (const ir::Node* node : nodes) piece_of_[node] = pieces_.size() - 1;
  }

  /// Gives each node the earliest piece that it can have. A few nodes between eager ones, or at
  /// either end, are eager too. Returns false if there are too many pieces.
  bool schedule() {
    const auto is_eager = [&](const ir::Node& node) { return eager_reasons_.contains(&node); };
    const auto is_light = [&](const ir::Node& node) { return !is_convolution(node); };
    while (piece_of_.size() + shape_nodes_.size() < graph_.main.nodes.size()) {
      if (const Nodes eager = find_ready(is_eager); !eager.empty()) {
        place(eager, true);
        continue;
      }
      const Nodes ready = find_ready(std::not_fn(is_eager));
      const Nodes light =
          find_ready([&](const ir::Node& node) { return is_light(node) && !is_eager(node); });
      const bool stays_eager =
          light.size() < kMinCompiledNodes && (light == ready || find_ready(is_light) != light);
      place(stays_eager ? light : ready, stays_eager);
      if (pieces_.size() > kMaxPieces) return false;
    }
    return pieces_.size() <= kMaxPieces;
  }

  /// Moves work on fixed shapes to the last compiled piece before its readers. Fewer values then
  /// pass between pieces, as when each layer derives its own gains from one vector of styles.
  void sink_fixed_shapes() {
    const auto is_fixed_value = [&](ir::ValueId id) { return has_fixed_shape(id); };
    for (auto node = graph_.main.nodes.rbegin(); node != graph_.main.nodes.rend(); ++node) {
      const auto own = piece_of_.find(&*node);
      if (own == piece_of_.end() || !pieces_[own->second].eager_reason.empty() ||
          !std::ranges::all_of(joined(node->inputs, node->outputs), is_fixed_value)) {
        continue;
      }
      std::size_t latest = pieces_.size() - 1;
      for (const ir::ValueId id : node->outputs) {
        if (graph_[id].is_output) latest = own->second;
        for (const ir::Node* use : graph_[id].uses)
          latest = std::min(latest, shape_nodes_.contains(use) ? own->second : piece_of_.at(use));
      }
      own->second = pieces_[latest].eager_reason.empty() ? latest : latest - 1;
    }
  }

  /// Fills in each piece's nodes and ports, from the last piece to the first.
  void collect() {
    std::vector<std::set<ir::ValueId>> outputs(pieces_.size());
    for (const ir::Declaration& output : graph_.main.outputs) {
      const auto maker = piece_of_.find(graph_[output.value].producer);
      outputs[maker != piece_of_.end() ? maker->second : pieces_.size() - 1].insert(output.value);
    }
    for (std::size_t index = pieces_.size(); index-- > 0;) {
      Piece& piece = pieces_[index];
      piece.outputs.assign(outputs[index].begin(), outputs[index].end());
      std::set<ir::ValueId> read = outputs[index];
      for (auto node = graph_.main.nodes.rbegin(); node != graph_.main.nodes.rend(); ++node) {
        const auto owner = piece_of_.find(&*node);
        const bool is_own = owner == piece_of_.end() || owner->second == index;
        bool is_read = false;
        for (const ir::ValueId id : node->outputs) {
          if (!id || !read.contains(id)) continue;
          is_read = true;
          if (!is_own) outputs[owner->second].insert(piece.inputs.emplace_back(id));
        }
        if (!is_own || !is_read) continue;
        piece.nodes.push_back(&*node);
        for (const ir::ValueId id : reads_of(*node)) read.insert(id);
        if (const auto reason = eager_reasons_.find(&*node); reason != eager_reasons_.end())
          piece.eager_reason = ir::describe(graph_, *node) + ' ' + reason->second;
      }
      std::ranges::reverse(piece.nodes);
      std::ranges::reverse(piece.inputs);
    }
  }

  const ir::Graph& graph_;
  ir::ShapeInference types_{graph_};
  Nodes shape_nodes_;  ///< Those that follow from shapes and constants. They belong to no piece.
  std::map<const ir::Node*, const char*> eager_reasons_;
  std::map<const ir::Node*, std::size_t> piece_of_;
  std::vector<Piece> pieces_;  ///< Until they are collected, eager and compiled ones take turns.
};

/// Whether each output is computed by a node, and is listed once.
bool has_plain_outputs(const ir::Graph& graph) {
  std::set<ir::ValueId> seen;
  return std::ranges::all_of(graph.main.outputs, [&](const ir::Declaration& output) {
    return graph[output.value].producer != nullptr && seen.insert(output.value).second;
  });
}

}  // namespace

std::vector<Piece> cut_into_pieces(const ir::Graph& graph) {
  return has_plain_outputs(graph) ? Cutter(graph).run() : std::vector<Piece>();
}

Structure export_piece(ir::Graph& graph, const Structure& imported, const Piece& piece,
                       const std::vector<ir::Declaration>& inputs) {
  ir::Block block{.source = graph.main.source};
  std::set<ir::ValueId> read;
  for (const ir::Node* node : piece.nodes) {
    block.nodes.push_back(*node);
    // ONNX Runtime places the piece's nodes anew, and adds the copies that those need.
    if (node->is("MemcpyFromHost MemcpyToHost")) block.nodes.back().op = "Identity";
    for (const ir::ValueId id : reads_of(*node)) read.insert(id);
  }
  const auto is_read = [&](ir::ValueId id) { return read.contains(id); };
  std::ranges::copy_if(graph.main.initializers, std::back_inserter(block.initializers), is_read);
  std::ranges::copy_if(graph.main.inputs, std::back_inserter(block.inputs), is_read,
                       &ir::Declaration::value);
  block.inputs = joined(std::move(block.inputs), inputs);
  for (const ir::ValueId id : piece.outputs) {
    const auto declared = std::ranges::find(graph.main.outputs, id, &ir::Declaration::value);
    block.outputs.push_back(declared != graph.main.outputs.end() ? *declared : ir::Declaration{id});
  }
  std::swap(graph.main, block);
  Structure exported = onnx::export_graph(graph, imported);
  std::swap(graph.main, block);
  return exported;
}

}  // namespace ortlane::compiler
