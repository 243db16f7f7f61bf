#include "exec/circuit.h"

#include <algorithm>

namespace ortlane {

StageGraph StageGraph::of(std::shared_ptr<Stage> stage) {
  StageEdges edges{.signature = stage->signature(), .feeds = {{}}, .outputs = {}};
  for (std::size_t port = 0; port < edges.signature.feed_count(); ++port) {
    edges.feeds.front().push_back({.port = port});
  }
  for (std::size_t port = 0; port < edges.signature.outputs.size(); ++port) {
    edges.outputs.push_back({0, port});
  }
  return {{std::move(stage)}, std::move(edges)};
}

Device* StageGraph::device() const {
  for (const auto& part : parts) {
    if (part->device() != nullptr) return part->device();
  }
  return nullptr;
}

bool StageGraph::is_read_only_on(const Device* device, const PortRef& source) const {
  for (std::size_t part = 0; part < parts.size(); ++part) {
    for (std::size_t feed = 0; feed < edges.feeds[part].size(); ++feed) {
      if (edges.feeds[part][feed] != source) continue;
      const Stage& reader = *parts[part];
      if (reader.device() != device || reader.capture_rules().feeds[feed] == FeedRole::by_value) {
        return false;
      }
    }
  }
  return device != nullptr;
}

bool can_feed(const Port& output, const Port& input) {
  if (output.kind != input.kind || output.dtype != input.dtype ||
      output.key_dtype != input.key_dtype) {
    return false;
  }
  // ONNX Runtime shows an unknown rank as a scalar's.
  if (!output.shape || !input.shape || output.shape->empty() || input.shape->empty()) return true;
  return std::ranges::equal(*output.shape, *input.shape, [](const auto& one, const auto& other) {
    return one.size < 0 || other.size < 0 || one.size == other.size;
  });
}

}  // namespace ortlane
