#include "runtime/provider_kind.h"

#include <map>
#include <set>

#include "core/text.h"

namespace ortlane {

ProviderKind provider_kind(const Options& options) {
  const std::string name = short_provider_name(options.provider);
  if (name == "auto") return ProviderKind::automatic;
  if (!options.provider_library.empty()) return ProviderKind::named;
  if (name == "cpu") return ProviderKind::cpu;
  if (name == "cuda") return ProviderKind::cuda;
  return name == "tensorrt" ? ProviderKind::tensorrt : ProviderKind::named;
}

std::string short_provider_name(std::string_view name) {
  constexpr std::string_view kSuffix = "executionprovider";
  std::string lower(name);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  // Not always at the end: OpenVINO's plugin has "OpenVINOExecutionProvider.AUTO".
  if (const auto at = lower.find(kSuffix); at != std::string::npos) lower.erase(at, kSuffix.size());
  return lower;
}

void review_placement(const Placement& placement, const std::string& provider,
                      std::vector<std::string>& notices) {
  std::map<std::string, std::set<std::string>> operators_elsewhere;
  std::size_t declined = 0;
  for (const PlacedNode& node : placement.nodes) {
    if (node.provider == provider) continue;
    operators_elsewhere[short_provider_name(node.provider)].insert(printable(node.op));
    ++declined;
  }
  if (declined == 0) return;
  std::vector<std::string> places;
  for (const auto& [other, operators] : operators_elsewhere) {
    places.push_back(format("{} on {}", join({operators.begin(), operators.end()}), other));
  }
  const std::string name = short_provider_name(provider);
  if (declined == placement.nodes.size()) {
    fail(ErrorCode::unsupported,
         "The provider {} takes none of this model's nodes, which would leave {}. Choose another "
         "provider.",
         name, join(places, "; "));
  }
  notices.push_back(format("The provider {} declines {} of {} nodes, which leaves {}.", name,
                           declined, placement.nodes.size(), join(places, "; ")));
}

}  // namespace ortlane
