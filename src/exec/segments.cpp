#include "exec/segments.h"

#include <algorithm>
#include <map>

#include "core/text.h"
#include "exec/chain_stage.h"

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

bool go_together(const StageGraph& stage_graph, Span span) {
  Device* const device = stage_graph.parts[span.first]->device();
  bool captured = false;
  bool eager = false;
  for (std::size_t part = span.first; part < span.end; ++part) {
    const Stage& stage = *stage_graph.parts[part];
    if (stage.device() != device) return false;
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

}  // namespace ortlane
