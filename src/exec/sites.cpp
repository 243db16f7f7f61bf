#include "exec/sites.h"

#include "exec/executor.h"
#include "exec/relay.h"
#include "exec/segments.h"

namespace ortlane {
namespace {

/// Whether the circuit is one stage with nothing rewired.
bool is_one_stage(const Circuit& circuit) {
  if (circuit.parts.size() != 1) return false;
  const Wiring plain = Circuit::of(circuit.parts.front()).wiring;
  return plain.feeds == circuit.wiring.feeds && plain.outputs == circuit.wiring.outputs &&
         plain.signature.feed_count() == circuit.signature().feed_count();
}

}  // namespace

Sites::Sites(const Circuit& circuit, const std::shared_ptr<MemoryBudget>& budget)
    : main_(circuit.device()) {
  for (const auto& part : circuit.parts) {
    Device* device = part->device();
    Site& site = sites_[device];
    if (site.budget) continue;
    site.budget =
        device == main_ ? budget : std::make_shared<MemoryBudget>(device, budget->limit());
    if (device != nullptr) site.resources = std::make_shared<Resources>(site.budget);
  }
}

std::unique_ptr<Runner> Sites::executor_for(std::shared_ptr<Stage> stage,
                                            const Options& options) const {
  const Site& site = sites_.at(stage->device());
  return site.resources ? device_executor(std::move(stage), site.resources, options)
                        : host_executor(std::move(stage), site.budget, options);
}

std::unique_ptr<Runner> Sites::runner_for(const Circuit& circuit, const Options& options) const {
  if (is_one_stage(circuit)) return executor_for(circuit.parts.front(), options);
  const Circuit joined = join_segments(circuit);
  if (joined.parts.size() == 1) return executor_for(joined.parts.front(), options);
  std::vector<Leg> legs;
  legs.reserve(joined.parts.size());
  for (const auto& part : joined.parts) {
    legs.push_back({executor_for(part, options), porter(part->device())});
  }
  return relay(joined, std::move(legs), porter());
}

void Sites::count(Stats& stats) const {
  for (const auto& [device, site] : sites_) {
    if (!site.resources) continue;
    stats.bytes_uploaded += site.resources->uploaded.get();
    stats.bytes_downloaded += site.resources->downloaded.get();
  }
}

}  // namespace ortlane
