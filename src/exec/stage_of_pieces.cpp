// A model as several stages, so that a node which no graph can hold keeps only its own piece eager.

#include <algorithm>

#include "compiler/compiler.h"
#include "compiler/lowering/pieces.h"
#include "core/text.h"
#include "exec/stages.h"
#include "ir/inference.h"
#include "ir/op_info.h"
#include "onnx/graph_io.h"
#include "runtime/session_pool.h"
#include "weights/open_model.h"

namespace ortlane {
namespace {

class StageOfPieces final : public Stage {
 public:
  StageOfPieces(StageGraph pieces, CaptureRules rules, std::shared_ptr<const ir::Graph> graph)
      : pieces_(std::move(pieces)),
        in_turn_(composite_stage(pieces_)),
        rules_(std::move(rules)),
        graph_(std::move(graph)) {}

  const Signature& signature() const override { return pieces_.signature(); }
  Device* device() const override { return in_turn_->device(); }
  const CaptureRules& capture_rules() const override { return rules_; }
  StageInfo info() const override { return {.is_model = true, .graph = graph_.get()}; }
  const StageGraph* pieces() const override { return &pieces_; }
  std::vector<Value> run(const Request& request) override { return in_turn_->run(request); }
  void trim(TrimOptions options) override { in_turn_->trim(options); }

  std::unique_ptr<Session> open_on(StreamHandle /*stream*/) override {
    throw std::logic_error("A model in pieces has no graph of its own.");
  }

 private:
  StageGraph pieces_;
  std::shared_ptr<Stage> in_turn_;
  CaptureRules rules_;
  std::shared_ptr<const ir::Graph> graph_;
};

/// Opens the pieces in order, since each one's session tells the types of the next ones' inputs.
class PieceOpener {
 public:
  PieceOpener(std::shared_ptr<const Provider> provider, std::shared_ptr<MemoryBudget> budget,
              const OpenedModel& whole, ir::Graph& graph, const Options& options)
      : provider_(std::move(provider)),
        budget_(std::move(budget)),
        source_(whole.compiler_source.value()),
        plain_{.source = whole.spec.value().source, .already_optimized = true},
        graph_(graph),
        options_(options),
        has_fallback_(whole.fallback.has_value()) {
    for (const auto& [name, tensor] : source_.weights) plain_.shared.push_back({name, tensor});
    types_.set_declared_inputs();
    types_.run();
    made_.edges.signature = whole.session->signature();
    for (std::size_t port = 0; port < made_.signature().inputs.size(); ++port)
      sources_[made_.signature().inputs[port].name] = {.port = port};
  }

  StageGraph open(const std::vector<compiler::Piece>& pieces) && {
    for (const compiler::Piece& piece : pieces) add(piece);
    for (const Port& output : made_.signature().outputs)
      made_.edges.outputs.push_back(sources_.at(output.name));
    return std::move(made_);
  }

 private:
  /// With no size, since ONNX Runtime would enforce it.
  ir::Declaration declare(ir::ValueId id) const {
    const Port& port = made_.port(sources_.at(graph_[id].name));
    if (!is_numeric_tensor(port) || port.optional)
      fail(ErrorCode::unsupported, "{} is a {}", quote(port.name), port.type);
    ir::Declaration declared{id, port.dtype};
    if (types_[id].shape) declared.shape.emplace(types_[id].rank(), Dimension{-1, {}});
    return declared;
  }

  OpenedModel open_piece(const compiler::Piece& piece) {
    std::vector<ir::Declaration> inputs;
    inputs.reserve(piece.inputs.size());
    for (const ir::ValueId id : piece.inputs) inputs.push_back(declare(id));
    Structure structure = compiler::export_piece(graph_, source_.structure, piece, inputs);
    const Variants variants =
        make_variants(structure, with_graph(plain_, structure), with_gpu_rewrites(options_));
    OpenedModel opened{
        .session = open_for_eager_runs(*provider_, variants.main, budget_, Need::optional),
        .not_capturable_reason = piece.eager_reason,
        .fallback = has_fallback_ ? variants.fallback : std::nullopt,
        .used_names = structure.used_names};
    if (!piece.eager_reason.empty()) return opened;
    opened.spec = variants.main;
    opened.compiler_source = {std::move(structure), source_.weights};
    // A capture would make such a value part of the plan's key. A compiled plan need not.
    const CaptureRules rules = capture_rules_of(*opened.session, opened.used_names);
    for (const ir::ValueId id : piece.inputs) {
      const std::string& name = graph_[id].name;
      if (rules.feeds[find_feed(opened.session->signature(), name)] == FeedRole::by_value)
        opened.not_capturable_reason = format("ONNX Runtime reads {} on the host", quote(name));
    }
    return opened;
  }

  void add(const compiler::Piece& piece) {
    const std::size_t index = made_.parts.size();
    made_.parts.push_back(session_stage(provider_, budget_, open_piece(piece), options_));
    made_.labels.push_back(format("piece {}", index));
    const Signature& signature = made_.parts.back()->signature();
    auto& feeds = made_.edges.feeds.emplace_back();
    for (std::size_t feed = 0; feed < signature.feed_count(); ++feed)
      feeds.push_back(sources_.at(signature.feed(feed).name));
    for (std::size_t port = 0; port < signature.outputs.size(); ++port)
      sources_[signature.outputs[port].name] = {index, port};
  }

  std::shared_ptr<const Provider> provider_;
  std::shared_ptr<MemoryBudget> budget_;
  const compiler::Source& source_;
  SessionSpec plain_;
  ir::Graph& graph_;
  const Options& options_;
  bool has_fallback_;  ///< A seeded model has none.
  ir::ShapeInference types_{graph_};
  StageGraph made_;
  std::map<std::string, PortRef> sources_;  ///< By the value's name.
};

bool may_be_cut(const Provider& provider, const OpenedModel& whole, const Options& options) {
  const auto writes_to_inputs = [](const ir::Node& node) {
    return has_trait(node, ir::kWritesToInputs);
  };
  if (!whole.compiler_source || !whole.spec || !whole.spec->already_optimized || !whole.graph ||
      !wants_compiling(options) || !options.state.empty() || options.graphs != Graphs::automatic ||
      !whole.session->signature().initializers.empty() ||
      !find_in_place_ports(*whole.graph).empty() ||
      std::ranges::any_of(whole.graph->main.nodes, writes_to_inputs)) {
    return false;
  }
  const std::vector<PlacedNode> nodes = whole.session->placement().nodes;
  // The CPU's kernels seed themselves by their place in the graph, which two pieces may share.
  const auto draws_on_host = [](const PlacedNode& node) {
    return node.on_host && ir::op_info(ir::qualified_op(node.domain, node.op)).has(ir::kRandom);
  };
  return !find_capture_blocker(nodes).empty() && std::ranges::count_if(nodes, draws_on_host) <= 1 &&
         !std::ranges::all_of(nodes, &PlacedNode::on_host) && provider.compiler_backend();
}

}  // namespace

std::unique_ptr<Stage> stage_of_pieces(const std::shared_ptr<const Provider>& provider,
                                       const std::shared_ptr<MemoryBudget>& budget,
                                       const OpenedModel& whole, const Options& options,
                                       Report& report) try {
  if (!may_be_cut(*provider, whole, options)) return nullptr;
  ir::Graph graph = onnx::import_graph(whole.compiler_source.value().structure);
  const std::vector<compiler::Piece> pieces = compiler::cut_into_pieces(graph);
  if (pieces.empty()) return nullptr;
  if (!budget->can_spare(2 * pieces.size() * provider->handle_bytes()))
    fail(ErrorCode::out_of_memory, "memory_limit has too little room for their sessions");
  return std::make_unique<StageOfPieces>(
      PieceOpener(provider, budget, whole, graph, options).open(pieces),
      capture_rules_of(*whole.session, whole.used_names), whole.graph);
} catch (const Error& failure) {
  if (failure.code() == ErrorCode::device_lost) throw;
  report.notices.push_back(format("The model is not cut into pieces: {}", failure.what()));
  return nullptr;
}

}  // namespace ortlane
