#include "exec/stages.h"

#include <algorithm>
#include <map>

#include "core/shapes.h"
#include "core/text.h"

namespace ortlane {
namespace {

CaptureRules rules_for_both(const Stage& general, const Stage& fixed) {
  const Signature& ours = general.signature();
  const Signature& theirs = fixed.signature();
  const auto same_names = [](const auto& some, const auto& others) {
    return std::ranges::equal(some, others, {}, &Port::name, &Port::name);
  };
  if (!same_names(ours.inputs, theirs.inputs) || !same_names(ours.outputs, theirs.outputs) ||
      !same_names(ours.initializers, theirs.initializers)) {
    fail(ErrorCode::unsupported, "With fixed dimensions the model has other ports.");
  }
  CaptureRules rules = general.capture_rules();
  const CaptureRules& others = fixed.capture_rules();
  if (!rules.not_capturable_reason.empty()) return rules;
  if (!others.not_capturable_reason.empty()) {
    fail(ErrorCode::unsupported, "With fixed dimensions there is no graph: {}.",
         others.not_capturable_reason);
  }
  if (rules.feeds != others.feeds) {
    fail(ErrorCode::unsupported, "With fixed dimensions other inputs are read on the host.");
  }
  rules.sealed |= others.sealed;
  rules.bound_to_thread |= others.bound_to_thread;
  return rules;
}

class FixedShapeStage final : public Stage {
 public:
  FixedShapeStage(std::shared_ptr<Stage> general, std::shared_ptr<Stage> fixed)
      : general_(std::move(general)),
        fixed_(std::move(fixed)),
        rules_(rules_for_both(*general_, *fixed_)) {}

  const Signature& signature() const override { return general_->signature(); }
  Device* device() const override { return general_->device(); }
  const CaptureRules& capture_rules() const override { return rules_; }
  StageInfo info() const override { return general_->info(); }
  std::vector<Value> run(const Request& request) override {
    return stage_for(request).run(request);
  }
  std::unique_ptr<Session> open_on(StreamHandle stream) override {
    return std::make_unique<OnStream>(*this, stream);
  }
  void trim(TrimOptions options) override {
    general_->trim(options);
    fixed_->trim(options);
  }

 private:
  /// Opens each session at its first run, since a sealed plan needs only one.
  class OnStream final : public Session {
   public:
    OnStream(const FixedShapeStage& stage, StreamHandle stream) : stage_(stage), stream_(stream) {}

    const Signature& signature() const override { return stage_.signature(); }
    Placement placement() const override { return {}; }

    std::vector<Value> run(const Request& request) override {
      Stage& chosen = stage_.stage_for(request);
      auto& session = sessions_[&chosen];
      if (!session) session = chosen.open_on(stream_);
      return session->run(request);
    }

    /// Only after a `run` of the same shapes: no session can be opened during a capture.
    void enqueue(const Request& request) override {
      sessions_.at(&stage_.stage_for(request))->enqueue(request);
    }

   private:
    const FixedShapeStage& stage_;
    StreamHandle stream_;
    std::map<const Stage*, std::unique_ptr<Session>> sessions_;
  };

  Stage& stage_for(const Request& request) const {
    for (std::size_t index = 0; index < request.feeds.size(); ++index) {
      const Input* feed = request.feeds[index];
      if (feed == nullptr || feed->kind() != Value::Kind::tensor) continue;
      if (!takes_shape(fixed_->signature().feed(index), feed->tensor().shape())) return *general_;
    }
    return *fixed_;
  }

  std::shared_ptr<Stage> general_;
  std::shared_ptr<Stage> fixed_;
  CaptureRules rules_;
};

}  // namespace

std::unique_ptr<Stage> with_fixed_shapes(std::shared_ptr<Stage> general,
                                         std::shared_ptr<Stage> fixed) {
  return std::make_unique<FixedShapeStage>(std::move(general), std::move(fixed));
}

}  // namespace ortlane
