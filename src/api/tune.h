#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "api/load.h"

namespace ortlane {

/// Tests pass a function that chooses the simulated device.
using ChooseProviders = std::function<std::vector<ProviderChoice>(const Options&)>;

/// Loads a model with the settings of `tuning` on top of its options.
std::shared_ptr<ModelImpl> load_tuned(const ModelSource& source, const Options& options,
                                      const TuningReport& tuning,
                                      const ChooseProviders& choose = choose_providers);

/// Loads a model with the tuning that the cache has for it, and keeps what `Model::tune` needs.
Model load_tunable(const ModelSource& source, const Options& options);

}  // namespace ortlane
