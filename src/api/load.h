#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/request.h"
#include "exec/stage_graph.h"
#include "ortlane/model.h"
#include "ortlane/options.h"
#include "runtime/model_source.h"
#include "runtime/session.h"
#include "verify/verifier.h"

namespace ortlane {

/// What it takes to load a model again.
struct LoadArgs {
  std::optional<ModelSource> source;  ///< Empty for one that came as bytes.
  Options options;  ///< As given, before any tuning. They point into no memory of the caller's.
};

struct ProviderChoice {
  std::unique_ptr<Provider> provider;
  std::string reason{};  ///< Why "auto" chose it.
};

/// Checks the options, loads ONNX Runtime, and follows `options.device`, which names one device.
ProviderChoice choose_provider(const Options& options);
/// The same for each device of a list.
std::vector<ProviderChoice> choose_providers(const Options& options);

/// Logs where a model or pipeline that began to load at `start` runs, and its notices.
void log_load(const Model& model, std::string_view name, Clock::time_point start);

/// The stage graph of a pipeline. Throws for a wire or a pair of ports that does not fit, naming
/// both ends.
StageGraph wire_models(const std::vector<StageGraph>& models,
                       const std::map<std::string, std::string>& wires);

struct ReplicaSpec;
/// In each replica's stage graph, the last stage is the model's session.
using AmendReplicas = std::function<void(std::vector<ReplicaSpec>&)>;
/// Loads a replica for each choice.
std::shared_ptr<ModelImpl> load_impl(const ModelSource& source, std::vector<ProviderChoice> choices,
                                     const Options& options, const AmendReplicas& amend = nullptr);

/// Puts a model together. Tests bring the simulated device in here.
Model load_model(const ModelSource& source, ProviderChoice choice, const Options& options);

/// Tests pass a function that chooses the simulated device.
using ChooseProviders = std::function<std::vector<ProviderChoice>(const Options&)>;

/// Loads a model with the settings of `tuning` on top of its options.
std::shared_ptr<ModelImpl> load_tuned(const ModelSource& source, const Options& options,
                                      const TuningReport& tuning,
                                      const ChooseProviders& choose = choose_providers);

/// Loads a model with the tuning that the cache has for it, and keeps what `Model::tune` needs.
Model load_tunable(const ModelSource& source, const Options& options);

/// What the option `verify` compares `stage` with. Nothing without that option, or for a model that
/// cannot be verified, of which `static_report` then has a notice.
std::optional<Reference> load_reference(const Stage& stage, const Provider& provider,
                                        const ModelSource& source,
                                        const std::shared_ptr<MemoryBudget>& budget,
                                        const Options& options, Report& static_report);

/// The reference of a pipeline, made from those of its models. If the pipeline does not set
/// `verify`, it takes the largest value of theirs.
std::optional<Reference> join_references(const std::vector<std::optional<Reference>>& models,
                                         const Options& options, Report& static_report);

}  // namespace ortlane
