#include "exec/relay.h"

#include <algorithm>

#include "core/text.h"
#include "exec/walk.h"

namespace ortlane {
namespace {

StageGraphWalker walker_for(const StageGraph& stage_graph, const std::vector<Segment>& segments) {
  std::vector<const Signature*> signatures;
  signatures.reserve(segments.size());
  for (const Segment& segment : segments) signatures.push_back(&segment.runner->signature());
  return {stage_graph.edges, std::move(signatures), [&](const PortRef& source) {
            return stage_graph.is_read_only_on(stage_graph.parts[source.part.value()]->device(),
                                               source);
          }};
}

class SegmentedRunner final : public Runner {
 public:
  SegmentedRunner(const StageGraph& stage_graph, std::vector<Segment> segments, TensorCopier copier)
      : segments_(std::move(segments)),
        labels_(stage_graph.labels),
        copier_(std::move(copier)),
        walker_(walker_for(stage_graph, segments_)) {}

  const Signature& signature() const override { return walker_.edges().signature; }

  std::size_t concurrency() const override {
    std::size_t most = 0;
    for (const Segment& segment : segments_) most = std::max(most, segment.runner->concurrency());
    return most;
  }

  std::vector<Value> run(const Request& request) override {
    auto values = walk(request, [](Runner& runner, Request& own) { return runner.run(own); });
    check_destinations(signature(), request, values);
    TensorCopier::CopyBatch batch(copier_, request);
    for (std::size_t index = 0; index < values.size(); ++index) {
      const Fetch& fetch = request.fetches[index];
      if (values[index].kind() != Value::Kind::tensor) continue;
      const Tensor made = values[index].tensor();
      batch.hold(made);
      if (fetch.into != nullptr) {
        batch.copy(made.view(), *fetch.into);
        values[index] = *fetch.into;
      } else if (fetch.on_device && made.location().on_host()) {
        values[index] = batch.copy_of(made.view(), true);
        if (request.stream) values[index].tensor().use_on(*request.stream);
      }
    }
    batch.finish();
    return values;
  }

  void warm_up(const Request& request) override {
    walk(request, [](Runner& runner, Request& own) {
      runner.warm_up(own);
      own.planning = Planning::trial;
      return runner.run(own);
    });
  }

  void count(Stats& stats) const override {
    for (const Segment& segment : segments_) segment.runner->count(stats);
  }

  void describe(Report& report) const override {
    for (std::size_t part = 0; part < segments_.size(); ++part) {
      Report own;
      segments_[part].runner->describe(own);
      const std::string& label = labels_[part];
      const auto labelled = [&](const std::string& subject) {
        if (label.empty()) return subject;
        return subject == "model" ? label : format("{}: {}", label, subject);
      };
      if (segments_[part].copier.device() == copier_.device()) report.lanes = own.lanes;
      for (PlanReport& plan : own.plans) {
        plan.inputs = labelled(plan.inputs);
        report.plans.push_back(std::move(plan));
      }
      for (const auto& [subject, reason] : own.fallbacks) {
        report.fallbacks.push_back({labelled(subject), reason});
      }
    }
  }

  void trim(TrimOptions options) override {
    for (const Segment& segment : segments_) segment.runner->trim(options);
  }

 private:
  /// The caller's buffers are left alone, since a later leg may fail, or read them as inputs.
  template <class RunLeg>
  std::vector<Value> walk(const Request& request, const RunLeg& run_segment) const {
    Request unbound = request;
    for (Fetch& fetch : unbound.fetches) fetch.into = nullptr;
    // A leg with a stream need not wait, and a leg without one has finished when it returns.
    unbound.settled = !request.brings_device_memory() && !request.stream;
    bool started = false;
    return walker_.walk(unbound, [&](std::size_t part, Request& own) {
      if (std::exchange(started, true)) own.wait_limit = own.wait_limit.once_started();
      Inputs downloaded;
      if (segments_[part].copier.device() != copier_.device()) {
        downloaded = download_feeds(own);
        own.stream.reset();
        own.settled = true;
        keep_wanted_on_host(part, request, own);
      }
      return run_segment(*segments_[part].runner, own);
    });
  }

  Inputs download_feeds(Request& request) const {
    Inputs copies;
    copies.reserve(request.feeds.size());
    const Request original = request;
    TensorCopier::CopyBatch batch(copier_, original);
    for (const Input*& feed : request.feeds) {
      if (!is_on_device(feed) || feed->tensor().location() != copier_.device()->location())
        continue;
      feed = &copies.emplace_back(feed->name(), batch.copy_of(feed->tensor(), false));
    }
    batch.finish();
    return copies;
  }

  void keep_wanted_on_host(std::size_t part, const Request& whole, Request& own) const {
    for (const Fetch& wanted : whole.fetches) {
      const PortRef& source = walker_.edges().outputs[wanted.port];
      if (source.part != part) continue;
      std::ranges::find(own.fetches, source.port, &Fetch::port)->on_device = false;
    }
  }

  std::vector<Segment> segments_;
  std::vector<std::string> labels_;
  TensorCopier copier_;
  StageGraphWalker walker_;
};

}  // namespace

std::unique_ptr<Runner> segmented_runner(const StageGraph& stage_graph,
                                         std::vector<Segment> segments, TensorCopier copier) {
  return std::make_unique<SegmentedRunner>(stage_graph, std::move(segments), std::move(copier));
}

}  // namespace ortlane
