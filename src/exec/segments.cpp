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

  bool has(const Source& source) const {
    return source.part && *source.part >= first && *source.part < end;
  }
};

/// Whether one graph can feed all of these parts as each of them needs.
bool roles_agree(const Circuit& circuit, Span span) {
  std::map<Source, FeedRole> roles;
  for (std::size_t part = span.first; part < span.end; ++part) {
    const auto& own = circuit.parts[part]->capture_rules().feeds;
    for (std::size_t feed = 0; feed < own.size(); ++feed) {
      const Source& source = circuit.wiring.feeds[part][feed];
      if (span.has(source)) {
        const Port& port = circuit.port(source);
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

bool go_together(const Circuit& circuit, Span span) {
  Device* const device = circuit.parts[span.first]->device();
  bool captured = false;
  bool eager = false;
  for (std::size_t part = span.first; part < span.end; ++part) {
    const Stage& stage = *circuit.parts[part];
    if (stage.device() != device) return false;
    if (!stage.capture_rules().worth_a_graph) continue;
    (find_chain_blocker(stage).empty() ? captured : eager) = true;
  }
  if (device == nullptr) return true;
  return eager ? !captured : roles_agree(circuit, span);
}

class Joiner {
 public:
  explicit Joiner(const Circuit& circuit) : circuit_(circuit) {}

  Circuit join() && {
    joined_.wiring.signature = circuit_.signature();
    for (Span span; span.end < circuit_.parts.size(); span.first = span.end) {
      ++span.end;
      while (span.end < circuit_.parts.size() &&
             go_together(circuit_, {span.first, span.end + 1})) {
        ++span.end;
      }
      if (span.first == 0 && span.end == circuit_.parts.size()) {
        return Circuit::of(chain_stage(circuit_));
      }
      add(span);
    }
    for (const Source& source : circuit_.wiring.outputs) {
      joined_.wiring.outputs.push_back(moved(source));
    }
    return std::move(joined_);
  }

 private:
  Source moved(const Source& source) const { return source.part ? moved_.at(source) : source; }

  void add(Span span) {
    Circuit segment;
    Wiring& wiring = segment.wiring;
    std::vector<Source> outside;
    for (std::size_t part = span.first; part < span.end; ++part) {
      segment.parts.push_back(circuit_.parts[part]);
      if (circuit_.wiring.writers.contains(part)) {
        wiring.writers.insert(part - span.first);
        joined_.wiring.writers.insert(joined_.parts.size());
      }
      auto& feeds = wiring.feeds.emplace_back();
      for (const Source& source : circuit_.wiring.feeds[part]) {
        if (span.has(source)) {
          feeds.push_back({*source.part - span.first, source.port});
          continue;
        }
        const auto known = std::ranges::find(outside, moved(source));
        feeds.push_back({.port = static_cast<std::size_t>(known - outside.begin())});
        if (known != outside.end()) continue;
        outside.push_back(moved(source));
        wiring.signature.inputs.push_back(circuit_.port(source));
      }
      const auto& outputs = circuit_.parts[part]->signature().outputs;
      for (std::size_t port = 0; port < outputs.size(); ++port) {
        moved_[{part, port}] = {joined_.parts.size(), wiring.outputs.size()};
        wiring.outputs.push_back({part - span.first, port});
        wiring.signature.outputs.push_back(outputs[port]);
      }
    }
    joined_.parts.push_back(chain_stage(segment));
    joined_.wiring.feeds.push_back(std::move(outside));
    joined_.labels.push_back(label_of(span));
  }

  std::string label_of(Span span) const {
    std::vector<std::string> labels;
    for (std::size_t part = span.first; part < std::min(span.end, circuit_.labels.size()); ++part) {
      const std::string& label = circuit_.labels[part];
      if (!label.empty() && std::ranges::count(labels, label) == 0) labels.push_back(label);
    }
    return ortlane::join(labels);
  }

  const Circuit& circuit_;
  Circuit joined_;
  std::map<Source, Source> moved_;
};

}  // namespace

Circuit join_segments(const Circuit& circuit) { return Joiner(circuit).join(); }

}  // namespace ortlane
