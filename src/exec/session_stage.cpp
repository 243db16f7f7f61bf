#include "exec/stages.h"

#include <stdexcept>

#include "analysis/capture_rules.h"
#include "exec/compiled_stage.h"
#include "exec/fallback_session.h"
#include "exec/provider_graph.h"
#include "ir/op_info.h"
#include "onnx/graph_io.h"
#include "runtime/loader.h"
#include "runtime/session_pool.h"
#include "weights/open_model.h"
#include "weights/sources.h"

namespace ortlane {
namespace {

void find_writes_in_place(const ir::Graph& graph, const Signature& signature, CaptureRules& rules) {
  for (const auto& [input, output] : find_in_place_ports(graph)) {
    const auto feed = std::ranges::find(signature.inputs, input, &Port::name);
    const auto port = std::ranges::find(signature.outputs, output, &Port::name);
    if (feed == signature.inputs.end() || port == signature.outputs.end()) continue;
    rules.in_place.emplace_back(feed - signature.inputs.begin(), port - signature.outputs.begin());
  }
  rules.writes_to_feeds = std::ranges::any_of(
      graph.main.nodes, [](const ir::Node& node) { return has_trait(node, ir::kWritesToInputs); });
}

CaptureRules find_rules(const OpenedModel& opened, const Provider& provider, Graphs mode) {
  const Signature& signature = opened.session->signature();
  CaptureRules rules{
      .not_capturable_reason = mode == Graphs::off ? "graphs is off" : opened.not_capturable_reason,
      .feeds = std::vector(signature.feed_count(), FeedRole::device)};
  // On a provider's device, each graph's session is judged by itself, since it has other nodes.
  if (mode != Graphs::off && opened.spec && provider.device() != nullptr) {
    rules = capture_rules_of(*opened.session, opened.used_names);
    if (!opened.not_capturable_reason.empty())
      rules.not_capturable_reason = opened.not_capturable_reason;
  }
  if (opened.graph) find_writes_in_place(*opened.graph, signature, rules);
  return rules;
}

class SessionStage final : public Stage {
 public:
  SessionStage(std::shared_ptr<const Provider> provider, std::shared_ptr<MemoryBudget> budget,
               OpenedModel opened, const Options& options)
      : provider_(std::move(provider)),
        budget_(std::move(budget)),
        rules_(find_rules(opened, *provider_, options.graphs)),
        spec_(std::move(opened.spec)),
        used_names_(std::move(opened.used_names)),
        graph_(std::move(opened.graph)),
        reservation_(std::move(opened.reservation)),
        session_(std::move(opened.session)) {
    if (opened.compiler_source && wants_compiling(options) && options.graphs != Graphs::off) {
      prepare_compiler(std::move(*opened.compiler_source), options);
    }
    if (!rules_.not_capturable_reason.empty() && !rules_.needs_compiling) spec_.reset();
    if (!opened.fallback) return;
    fallback_.emplace([this, spec = std::move(*opened.fallback)] {
      return open_for_eager_runs(*provider_, spec, budget_, Need::optional);
    });
    if (options.graphs == Graphs::warmed || options.graphs == Graphs::off) {
      fallback_->open_ahead(session_->signature());
    }
  }

  const Signature& signature() const override { return session_->signature(); }
  Device* device() const override { return provider_->device(); }
  ProviderDevice* provider_device() const override { return provider_->provider_device(); }
  const CaptureRules& capture_rules() const override { return rules_; }
  StageInfo info() const override { return {.is_model = true, .graph = graph_.get()}; }
  std::vector<Value> run(const Request& request) override {
    return fallback_ ? fallback_->run(*session_, request) : session_->run(request);
  }

  std::unique_ptr<Session> open_on(StreamHandle stream) override {
    return open_session(*provider_, spec_.value(), budget_, stream);
  }

  std::shared_ptr<Stage> specialize(std::vector<std::shared_ptr<CompiledStage>>& models) override {
    if (!compiler_) return nullptr;
    return models.emplace_back(std::make_shared<CompiledStage>(*this, *compiler_));
  }

  std::unique_ptr<Session> open_with_graph(const Request& like) override {
    return open_graph_session(*provider_, spec_.value(), like, used_names_, budget_, signature());
  }

  void trim(TrimOptions options) override {
    session_->trim();
    if (fallback_) fallback_->trim(options);
  }

 private:
  void prepare_compiler(compiler::Source source, const Options& options) {
    auto backend = provider_->compiler_backend();
    if (!backend) return;
    const std::vector<PlacedNode> nodes = session_->placement().nodes;
    for (const PlacedNode& node : nodes) {
      if (node.on_host) source.nodes_on_host.insert(node.name);
    }
    if (!rules_.not_capturable_reason.empty()) {
      const auto graph = onnx::try_import_graph(source.structure);
      rules_.needs_compiling = graph && compiler::may_compile_whole(*graph) &&
                               !std::ranges::all_of(nodes, &PlacedNode::on_host);
      if (!rules_.needs_compiling) return;
      const std::set<std::string> deciding = compiler::inputs_deciding_branches(*graph);
      for (std::size_t feed = 0; feed < signature().feed_count(); ++feed) {
        if (deciding.contains(signature().feed(feed).name)) rules_.branch_feeds.push_back(feed);
      }
    }
    SessionSpec plain{.source = spec_->source, .already_optimized = true};
    for (const auto& [name, tensor] : source.weights) plain.shared.push_back({name, tensor});
    const auto open = [this, plain](const compiler::CompiledModel& model, StreamHandle stream) {
      SessionSpec spec = with_graph(plain, *model.remainder);
      spec.subprograms = model.subprograms;
      return open_session(*provider_, spec, budget_, stream);
    };
    Report described;
    provider_->describe(described);
    compiler_.reset(new ModelCompiler{{std::move(source), std::move(backend), budget_, options},
                                      Tolerance::for_precision(described.precision),
                                      open});
  }

  std::shared_ptr<const Provider> provider_;
  std::shared_ptr<MemoryBudget> budget_;
  CaptureRules rules_;
  std::optional<SessionSpec> spec_;
  std::set<std::string, std::less<>> used_names_;
  std::shared_ptr<const ir::Graph> graph_;
  std::unique_ptr<MemoryReservation> reservation_;
  std::unique_ptr<Session> session_;
  std::optional<FallbackSession> fallback_;
  std::unique_ptr<ModelCompiler> compiler_;
};

}  // namespace

CaptureRules capture_rules_of(const Session& session,
                              const std::set<std::string, std::less<>>& used_names) {
  const Signature& signature = session.signature();
  const Placement placement = session.placement();
  CaptureRules rules{
      .not_capturable_reason = find_capture_blocker(placement.nodes),
      .feeds = std::vector(signature.feed_count(), FeedRole::device),
      .sealed = !graphs_survive_other_shapes(placement.nodes, runtime_info().version),
      .session_per_graph = keeps_work_area(placement.nodes),
      .bound_to_thread = graphs_need_their_thread(placement.nodes)};
  for (std::size_t index = 0; index < rules.feeds.size(); ++index) {
    if (!placement.host_feeds[index]) continue;
    const bool used = used_names.contains(signature.feed(index).name);
    rules.feeds[index] = used ? FeedRole::by_value : FeedRole::unused;
  }
  return rules;
}

std::unique_ptr<Stage> session_stage(std::shared_ptr<const Provider> provider,
                                     std::shared_ptr<MemoryBudget> budget, OpenedModel opened,
                                     const Options& options) {
  return std::make_unique<SessionStage>(std::move(provider), std::move(budget), std::move(opened),
                                        options);
}

std::unique_ptr<Stage> load_stage(std::shared_ptr<const Provider> provider,
                                  const ModelSource& source, std::shared_ptr<MemoryBudget> budget,
                                  const Options& options, Report& report) {
  OpenedModel opened = open_model(source, *provider, budget, options, report);
  provider->review(*opened.session, report);
  report.weights = opened.weights;
  if (auto cut = stage_of_pieces(provider, budget, opened, options, report)) return cut;
  return session_stage(std::move(provider), std::move(budget), std::move(opened), options);
}

namespace {

class ReferenceStage final : public Stage {
 public:
  ReferenceStage(const Stage& like, std::unique_ptr<Session> session,
                 std::unique_ptr<MemoryReservation> reservation)
      : signature_(like.signature()),
        device_(like.device()),
        provider_device_(like.provider_device()),
        rules_{.not_capturable_reason = "it is the reference", .feeds = like.capture_rules().feeds},
        reservation_(std::move(reservation)),
        session_(std::move(session)) {}

  const Signature& signature() const override { return signature_; }
  Device* device() const override { return device_; }
  ProviderDevice* provider_device() const override { return provider_device_; }
  const CaptureRules& capture_rules() const override { return rules_; }

  /// An optimised graph may list its ports in another order.
  std::vector<Value> run(const Request& request) override {
    return session_->run(for_ports(session_->signature(), signature_, request));
  }

  std::unique_ptr<Session> open_on(StreamHandle /*stream*/) override {
    throw std::logic_error("The reference has no graphs.");
  }

 private:
  Signature signature_;
  Device* device_;
  ProviderDevice* provider_device_;
  CaptureRules rules_;
  std::unique_ptr<MemoryReservation> reservation_;
  std::unique_ptr<Session> session_;
};

}  // namespace

std::unique_ptr<Stage> reference_stage(const Stage& like, const Provider& provider,
                                       const ModelSource& source,
                                       const std::shared_ptr<MemoryBudget>& budget,
                                       const Options& options, std::size_t weight_bytes) {
  // On the CPU the weights are in ONNX Runtime's own memory.
  auto reservation = like.device() == nullptr
                         ? std::make_unique<MemoryReservation>(budget, weight_bytes)
                         : nullptr;
  auto session =
      from_one_version(source, [&] { return open_as_written(source, provider, budget, options); });
  return std::make_unique<ReferenceStage>(like, std::move(session), std::move(reservation));
}

}  // namespace ortlane
