#include "exec/executor.h"

#include <algorithm>
#include <map>

#include "core/text.h"
#include "exec/stage_graph.h"
#include "exec/stages.h"

namespace ortlane {
namespace {

/// The parts from `first` up to `end`.
struct Span {
  std::size_t first = 0;
  std::size_t end = 0;

  bool has(const PortRef& source) const {
    return source.part && *source.part >= first && *source.part < end;
  }
};

/// Whether one graph can feed all of these parts as each of them needs.
bool roles_agree(const StageGraph& stage_graph, Span span) {
  std::map<PortRef, FeedRole> roles;
  for (std::size_t part = span.first; part < span.end; ++part) {
    const auto& own = stage_graph.parts[part]->capture_rules().feeds;
    for (std::size_t feed = 0; feed < own.size(); ++feed) {
      const PortRef& source = stage_graph.edges.feeds[part][feed];
      if (span.has(source)) {
        const Port& port = stage_graph.port(source);
        if (!is_numeric_tensor(port) || port.optional || own[feed] == FeedRole::by_value) {
          return false;
        }
      } else if (own[feed] != FeedRole::unused &&
                 roles.try_emplace(source, own[feed]).first->second != own[feed]) {
        return false;
      }
    }
  }
  return true;
}

/// A provider's graph lies within one session, and a model in pieces has segments of its own.
bool runs_alone(const Stage& stage) {
  return stage.provider_device() != nullptr || stage.pieces() != nullptr;
}

bool go_together(const StageGraph& stage_graph, Span span) {
  Device* const device = stage_graph.parts[span.first]->device();
  bool captured = false;
  bool eager = false;
  for (std::size_t part = span.first; part < span.end; ++part) {
    const Stage& stage = *stage_graph.parts[part];
    if (stage.device() != device || runs_alone(stage)) return false;
    if (!stage.capture_rules().worth_a_graph) continue;
    (find_composite_blocker(stage).empty() ? captured : eager) = true;
  }
  if (device == nullptr) return true;
  return eager ? !captured : roles_agree(stage_graph, span);
}

class Joiner {
 public:
  explicit Joiner(const StageGraph& stage_graph) : stage_graph_(stage_graph) {}

  StageGraph join() && {
    joined_.edges.signature = stage_graph_.signature();
    for (Span span; span.end < stage_graph_.parts.size(); span.first = span.end) {
      ++span.end;
      while (span.end < stage_graph_.parts.size() &&
             go_together(stage_graph_, {span.first, span.end + 1})) {
        ++span.end;
      }
      if (runs_alone(*stage_graph_.parts[span.first])) {
        add_alone(span.first);
        continue;
      }
      if (span.first == 0 && span.end == stage_graph_.parts.size()) {
        return StageGraph::of(composite_stage(stage_graph_));
      }
      add(span);
    }
    for (const PortRef& source : stage_graph_.edges.outputs) {
      joined_.edges.outputs.push_back(moved(source));
    }
    return std::move(joined_);
  }

 private:
  PortRef moved(const PortRef& source) const { return source.part ? moved_.at(source) : source; }

  void add_alone(std::size_t part) {
    const std::size_t index = joined_.parts.size();
    const auto& stage = joined_.parts.emplace_back(stage_graph_.parts[part]);
    if (stage_graph_.edges.writers.contains(part)) joined_.edges.writers.insert(index);
    auto& feeds = joined_.edges.feeds.emplace_back();
    for (const PortRef& source : stage_graph_.edges.feeds[part]) feeds.push_back(moved(source));
    for (std::size_t port = 0; port < stage->signature().outputs.size(); ++port) {
      moved_[{part, port}] = {index, port};
    }
    joined_.labels.push_back(label_of({part, part + 1}));
  }

  void add(Span span) {
    StageGraph segment;
    StageEdges& edges = segment.edges;
    std::vector<PortRef> outside;
    for (std::size_t part = span.first; part < span.end; ++part) {
      segment.parts.push_back(stage_graph_.parts[part]);
      if (stage_graph_.edges.writers.contains(part)) {
        edges.writers.insert(part - span.first);
        joined_.edges.writers.insert(joined_.parts.size());
      }
      auto& feeds = edges.feeds.emplace_back();
      for (const PortRef& source : stage_graph_.edges.feeds[part]) {
        if (span.has(source)) {
          feeds.push_back({*source.part - span.first, source.port});
          continue;
        }
        const auto known = std::ranges::find(outside, moved(source));
        feeds.push_back({.port = static_cast<std::size_t>(known - outside.begin())});
        if (known != outside.end()) continue;
        outside.push_back(moved(source));
        edges.signature.inputs.push_back(stage_graph_.port(source));
      }
      const auto& outputs = stage_graph_.parts[part]->signature().outputs;
      for (std::size_t port = 0; port < outputs.size(); ++port) {
        moved_[{part, port}] = {joined_.parts.size(), edges.outputs.size()};
        edges.outputs.push_back({part - span.first, port});
        edges.signature.outputs.push_back(outputs[port]);
      }
    }
    joined_.parts.push_back(composite_stage(segment));
    joined_.edges.feeds.push_back(std::move(outside));
    joined_.labels.push_back(label_of(span));
  }

  std::string label_of(Span span) const {
    std::vector<std::string> labels;
    for (std::size_t part = span.first; part < std::min(span.end, stage_graph_.labels.size());
         ++part) {
      const std::string& label = stage_graph_.labels[part];
      if (!label.empty() && std::ranges::count(labels, label) == 0) labels.push_back(label);
    }
    return ortlane::join(labels);
  }

  const StageGraph& stage_graph_;
  StageGraph joined_;
  std::map<PortRef, PortRef> moved_;
};

}  // namespace

StageGraph join_segments(const StageGraph& stage_graph) { return Joiner(stage_graph).join(); }

namespace {

StageGraphWalker walker_for(const StageGraph& stage_graph, const std::vector<Segment>& segments) {
  std::vector<const Signature*> signatures;
  signatures.reserve(segments.size());
  for (const Segment& segment : segments) signatures.push_back(&segment.runner->signature());
  return {stage_graph.edges, std::move(signatures), [&](const PortRef& source) {
            return stage_graph.is_read_only_beside(*stage_graph.parts[source.part.value()], source);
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
      if (segments_[part].copier == copier_) report.lanes = own.lanes;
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
  /// The caller's buffers are left alone, since a later segment may fail, or read them as inputs.
  template <class RunSegment>
  std::vector<Value> walk(const Request& request, const RunSegment& run_segment) {
    Request unbound = request;
    for (Fetch& fetch : unbound.fetches) fetch.into = nullptr;
    // A segment with a stream need not wait, and one without has finished when it returns.
    unbound.settled = !request.brings_device_memory() && !request.stream;
    bool started = false;
    return walker_.walk(unbound, [&](std::size_t part, Request& own) {
      if (std::exchange(started, true)) own.wait_limit = own.wait_limit.once_started();
      Inputs downloaded;
      if (segments_[part].copier != copier_) {
        downloaded = download_feeds(own);
        own.stream.reset();
        own.settled = true;
        keep_wanted_on_host(part, request, own);
      }
      // A segment can free only its own memory, and the others' plans may hold most of it.
      return trimming_for_room(*this, [&] { return run_segment(*segments_[part].runner, own); });
    });
  }

  Inputs download_feeds(Request& request) const {
    Inputs copies;
    copies.reserve(request.feeds.size());
    const Request original = request;
    TensorCopier::CopyBatch batch(copier_, original);
    for (const Input*& feed : request.feeds) {
      if (!is_on_device(feed) || feed->tensor().location() != copier_.location()) continue;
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
