#include "tensorrt/preview.h"

#include "runtime/providers.h"
#include "tensorrt/network.h"

namespace ortlane::tensorrt {

std::vector<ProfilePreview> preview_profiles(const ModelSource& source, const Options& options) {
  check_options(options);
  Report unused;
  const Network network = read_network(cpu_provider(options), source,
                                       std::make_shared<MemoryBudget>(nullptr, 0), options, unused);
  std::vector<ProfilePreview> previews;
  for (const EngineBuildSpec& build_spec : network.recipes) {
    const auto [min, opt, max] = build_spec.profile.rows;
    previews.push_back(
        {min, opt, max, build_spec.key, with_ranges(network.settings, build_spec.ranges)});
  }
  return previews;
}

}  // namespace ortlane::tensorrt
