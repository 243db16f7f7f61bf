#include "exec/session_stage.h"

#include "device/memory_scope.h"
#include "runtime/loader.h"

namespace ortlane {
namespace {

class SessionStage final : public Stage {
 public:
  SessionStage(std::unique_ptr<Provider> provider, ModelSource source,
               std::shared_ptr<Budget> budget, bool for_graphs)
      : provider_(std::move(provider)), budget_(std::move(budget)) {
    // Before the session, so that a file that is replaced during the load is noticed.
    const auto outline = for_graphs ? source.detach() : std::nullopt;
    session_ = open(source, std::nullopt);
    rules_.feeds.resize(signature().feed_count(), FeedRole::device);
    if (outline) {
      find_rules(*outline);
    } else {
      rules_.blocker = for_graphs ? "the nodes of an .ort file cannot be checked" : "graphs is off";
    }
    if (rules_.blocker.empty()) source_ = std::move(source);
  }

  const Signature& signature() const override { return session_->signature(); }
  const CaptureRules& capture_rules() const override { return rules_; }
  std::vector<Value> run(const Request& request) override { return session_->run(request); }

  std::unique_ptr<Session> open_on(StreamHandle stream) override {
    source_.check_unchanged();
    auto session = open(source_, stream);
    source_.check_unchanged();
    return session;
  }

 private:
  std::unique_ptr<Session> open(const ModelSource& source, std::optional<StreamHandle> stream) {
    // Weights get an arena of their own, which goes when the session frees the last of them.
    const Scratch weights{
        .budget = budget_,
        .device = std::make_shared<Arena>(budget_, Space::device, Arena::Growth::tight)};
    auto session = MemoryScope(weights).run([&] { return provider_->open(source, stream); });
    weights.device->close();
    return session;
  }

  void find_rules(const Outline& outline) {
    const Placement placement = session_->placement();
    rules_.blocker = find_capture_blocker(placement.nodes);
    rules_.sealed = !graphs_survive_other_shapes(placement.nodes, runtime_info().version);
    for (std::size_t index = 0; index < rules_.feeds.size(); ++index) {
      if (!placement.host_feeds[index]) continue;
      const bool used = outline.used_names.contains(signature().feed(index).name);
      rules_.feeds[index] = used ? FeedRole::by_value : FeedRole::unused;
    }
  }

  std::unique_ptr<Provider> provider_;
  std::shared_ptr<Budget> budget_;
  ModelSource source_;
  std::unique_ptr<Session> session_;
  CaptureRules rules_;
};

}  // namespace

std::unique_ptr<Stage> load_stage(std::unique_ptr<Provider> provider, ModelSource source,
                                  std::shared_ptr<Budget> budget, bool for_graphs) {
  return std::make_unique<SessionStage>(std::move(provider), std::move(source), std::move(budget),
                                        for_graphs);
}

}  // namespace ortlane
