#include "exec/plain_stage.h"

#include <stdexcept>

#include "weights/as_written.h"
#include "weights/sources.h"

namespace ortlane {
namespace {

class ReferenceStage final : public Stage {
 public:
  ReferenceStage(const Stage& like, std::unique_ptr<Session> session,
                 std::unique_ptr<MemoryReservation> charge)
      : signature_(like.signature()),
        device_(like.device()),
        rules_{.not_capturable_reason = "it is the reference", .feeds = like.capture_rules().feeds},
        charge_(std::move(charge)),
        session_(std::move(session)) {}

  const Signature& signature() const override { return signature_; }
  Device* device() const override { return device_; }
  const CaptureRules& capture_rules() const override { return rules_; }

  /// An optimised graph may list its ports in another order.
  std::vector<Value> run(const Request& request) override {
    const Signature& ports = session_->signature();
    Request own = request;
    own.feeds.assign(ports.feed_count(), nullptr);
    for (const Input* feed : request.feeds) {
      if (feed != nullptr) own.feeds[find_feed(ports, feed->name())] = feed;
    }
    for (Fetch& fetch : own.fetches) {
      fetch.port = find_output(ports, signature_.outputs[fetch.port].name);
    }
    return session_->run(own);
  }

  std::unique_ptr<Session> open_on(StreamHandle /*stream*/) override {
    throw std::logic_error("The reference has no graphs.");
  }

 private:
  Signature signature_;
  Device* device_;
  CaptureRules rules_;
  std::unique_ptr<MemoryReservation> charge_;
  std::unique_ptr<Session> session_;
};

}  // namespace

std::unique_ptr<Stage> reference_stage(const Stage& like, const Provider& provider,
                                       const ModelSource& source,
                                       const std::shared_ptr<MemoryBudget>& budget,
                                       const Options& options, std::size_t weight_bytes) {
  // On the CPU the weights are in ONNX Runtime's own memory.
  auto charge = like.device() == nullptr ? std::make_unique<MemoryReservation>(budget, weight_bytes)
                                         : nullptr;
  auto session =
      from_one_version(source, [&] { return open_as_written(source, provider, budget, options); });
  return std::make_unique<ReferenceStage>(like, std::move(session), std::move(charge));
}

}  // namespace ortlane
