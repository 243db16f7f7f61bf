#include "exec/session_stage.h"

#include "runtime/loader.h"
#include "weights/open_model.h"
#include "weights/sources.h"

namespace ortlane {
namespace {

CaptureRules find_rules(const OpenedModel& opened, Graphs mode) {
  const Signature& signature = opened.session->signature();
  CaptureRules rules{.blocker = mode == Graphs::off ? "graphs is off" : opened.why_no_blueprint,
                     .feeds = std::vector(signature.feed_count(), FeedRole::device)};
  if (!rules.blocker.empty() || !opened.blueprint) return rules;
  const Placement placement = opened.session->placement();
  rules.blocker = find_capture_blocker(placement.nodes);
  rules.sealed = !graphs_survive_other_shapes(placement.nodes, runtime_info().version);
  for (std::size_t index = 0; index < rules.feeds.size(); ++index) {
    if (!placement.host_feeds[index]) continue;
    const bool used = opened.used_names.contains(signature.feed(index).name);
    rules.feeds[index] = used ? FeedRole::by_value : FeedRole::unused;
  }
  return rules;
}

class SessionStage final : public Stage {
 public:
  SessionStage(std::unique_ptr<Provider> provider, std::shared_ptr<Budget> budget,
               OpenedModel opened, Graphs mode)
      : provider_(std::move(provider)),
        budget_(std::move(budget)),
        rules_(find_rules(opened, mode)),
        blueprint_(rules_.blocker.empty() ? std::move(opened.blueprint) : std::nullopt),
        graph_(std::move(opened.graph)),
        charge_(std::move(opened.charge)),
        session_(std::move(opened.session)) {}

  const Signature& signature() const override { return session_->signature(); }
  Device* device() const override { return provider_->device(); }
  const CaptureRules& capture_rules() const override { return rules_; }
  Insides insides() const override { return {.is_model = true, .graph = graph_.get()}; }
  std::vector<Value> run(const Request& request) override { return session_->run(request); }

  std::unique_ptr<Session> open_on(StreamHandle stream) override {
    return open_session(*provider_, blueprint_.value(), budget_, stream);
  }

 private:
  std::unique_ptr<Provider> provider_;
  std::shared_ptr<Budget> budget_;
  CaptureRules rules_;
  std::optional<Blueprint> blueprint_;
  std::shared_ptr<const onnx::ModelGraph> graph_;
  std::unique_ptr<Charge> charge_;
  std::unique_ptr<Session> session_;
};

}  // namespace

std::unique_ptr<Stage> load_stage(std::unique_ptr<Provider> provider, const ModelSource& source,
                                  std::shared_ptr<Budget> budget, const Options& options,
                                  Report& report) {
  OpenedModel opened = open_model(source, *provider, budget, options, report);
  report.weights = opened.weights;
  return std::make_unique<SessionStage>(std::move(provider), std::move(budget), std::move(opened),
                                        options.graphs);
}

}  // namespace ortlane
