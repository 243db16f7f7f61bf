#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "api/provider_choice.h"
#include "ortlane/model.h"

namespace ortlane {

struct ReplicaSpec;
/// Each replica's circuit has the model's session as its last part.
using AmendReplicas = std::function<void(std::vector<ReplicaSpec>&)>;
/// `amend` may be null.
std::shared_ptr<ModelImpl> load_impl(const ModelSource& source, std::vector<ProviderChoice> choices,
                                     const Options& options, const AmendReplicas& amend);

/// Puts a model together. Tests bring the simulated device in here.
Model load_model(const ModelSource& source, ProviderChoice choice, const Options& options);
/// The same with a replica for each choice.
Model load_replicas(const ModelSource& source, std::vector<ProviderChoice> choices,
                    const Options& options);

}  // namespace ortlane
