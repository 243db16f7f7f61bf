#include "api/load.h"

#include <algorithm>

#include "api/announce.h"
#include "api/device_options.h"
#include "api/engine.h"
#include "api/preprocessing.h"
#include "api/reference.h"
#include "api/tuned_load.h"
#include "core/errors.h"
#include "core/text.h"
#include "exec/session_stage.h"
#include "observe/trace.h"
#include "onnx/file_kinds.h"
#include "onnx/metadata.h"
#include "onnx/seeds.h"
#include "runtime/loader.h"
#include "runtime/provider_kind.h"
#include "tensorrt/stage.h"
#include "weights/sources.h"

namespace ortlane {
namespace {

/// ONNX Runtime cannot look up a key that holds a NUL.
void complete_metadata(Metadata& metadata, const ModelSource& source) {
  const auto has_nul = [](const auto& entry) {
    return entry.first.find('\0') != std::string::npos;
  };
  if (std::ranges::none_of(metadata.custom, has_nul) || is_ort_format(source.start(8))) return;
  metadata.custom =
      from_one_version(source, [&] { return read_custom_metadata(*source.files().model()); });
}

ReplicaSpec load_one(const ModelSource& source, ProviderChoice choice, const Options& options) {
  Device* device = choice.provider->device();
  check_graphs_on(device, options, choice.reason);
  const Location location = device != nullptr ? device->location() : Location::cpu();
  Report static_report;
  static_report.device = to_string(location);
  static_report.device_name = device != nullptr ? device->name() : "host";
  static_report.device_reason = std::move(choice.reason);
  static_report.runtime_version = runtime_info().version;
  static_report.runtime_path = runtime_info().path.string();
  static_report.memory_limit = memory_limit_on(device, options);
  choice.provider->describe(static_report);

  const auto budget = std::make_shared<MemoryBudget>(device, options.memory_limit);
  const std::shared_ptr<const Provider> provider = std::move(choice.provider);
  const auto load =
      provider_kind(options) == ProviderKind::tensorrt ? tensorrt::load_stage : load_stage;
  auto stage = load(provider, source, budget, options, static_report);
  auto reference = load_reference(*stage, *provider, source, budget, options, static_report);
  StageGraph stage_graph = with_preprocessors(std::move(stage), options.preprocess);
  complete_metadata(stage_graph.edges.signature.metadata, source);
  return {std::move(stage_graph), budget, std::move(static_report), std::move(reference)};
}

}  // namespace

std::shared_ptr<ModelImpl> load_impl(const ModelSource& source, std::vector<ProviderChoice> choices,
                                     const Options& options, const AmendReplicas& amend) {
  const auto start = Clock::now();
  // Ahead of the runners that share it, so that a bad path does not cost a whole load.
  const auto trace = Trace::open(options.trace);
  std::vector<ReplicaSpec> loaded;
  for (auto& choice : choices) {
    Options own = options;
    own.seed = onnx::seed_for_session(options.seed, loaded.size());
    loaded.push_back(load_one(source, std::move(choice), own));
  }
  if (amend) amend(loaded);
  auto impl = ModelImpl::create(std::move(loaded), options);
  log_load(Model(impl), source.name(), start);
  return impl;
}

Model load_replicas(const ModelSource& source, std::vector<ProviderChoice> choices,
                    const Options& options) {
  return Model(load_impl(source, std::move(choices), options, nullptr));
}

Model load_model(const ModelSource& source, ProviderChoice choice, const Options& options) {
  std::vector<ProviderChoice> choices;
  choices.push_back(std::move(choice));
  return load_replicas(source, std::move(choices), options);
}

Model Model::load(const std::filesystem::path& path, const Options& options) try {
  const auto source = ModelSource::from_file(path, options.base_dir);
  return load_tunable(source, options);
} catch (const std::exception&) {
  rethrow_as_error();
}

Model Model::load_bytes(std::span<const std::byte> bytes, const Options& options) try {
  const auto source = ModelSource::from_bytes(
      {reinterpret_cast<const char*>(bytes.data()), bytes.size()}, options.base_dir);
  return load_tunable(source, options);
} catch (const std::exception&) {
  rethrow_as_error();
}

}  // namespace ortlane
