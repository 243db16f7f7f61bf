#include "exec/circuit.h"

namespace ortlane {

Circuit Circuit::of(std::shared_ptr<Stage> stage) {
  Wiring wiring{.signature = stage->signature(), .feeds = {{}}, .outputs = {}};
  for (std::size_t port = 0; port < wiring.signature.feed_count(); ++port) {
    wiring.feeds.front().push_back({.port = port});
  }
  for (std::size_t port = 0; port < wiring.signature.outputs.size(); ++port) {
    wiring.outputs.push_back({0, port});
  }
  return {{std::move(stage)}, std::move(wiring)};
}

Device* Circuit::device() const {
  for (const auto& part : parts) {
    if (part->device() != nullptr) return part->device();
  }
  return nullptr;
}

}  // namespace ortlane
