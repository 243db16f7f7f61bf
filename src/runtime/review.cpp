#include "runtime/review.h"

#include <map>
#include <set>

#include "core/text.h"
#include "runtime/provider_kind.h"

namespace ortlane {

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
