#include "api/load.h"

#include <algorithm>

#include "api/check_options.h"
#include "api/model_impl.h"
#include "core/errors.h"
#include "core/log.h"
#include "core/text.h"
#include "exec/stages.h"
#include "kernels/processors.h"
#include "observe/trace.h"
#include "onnx/file_kinds.h"
#include "onnx/seeds.h"
#include "onnx/structure.h"
#include "platform/system.h"
#include "runtime/loader.h"
#include "runtime/providers.h"
#include "tensorrt/stage.h"
#include "weights/sources.h"

namespace ortlane {
namespace {

/// CUDA, then DirectML, then the CPU.
ProviderChoice choose_automatically(const Options& options) {
  std::string why_not =
      platform::kIsWindows
          ? "this ONNX Runtime has no provider for a GPU; onnxruntime-gpu has CUDA, and "
            "onnxruntime-directml has DirectML"
          : "this ONNX Runtime has no CUDA provider; onnxruntime-gpu is the package that does";
  const auto attempt = [&](const auto& make) -> std::unique_ptr<Provider> {
    try {
      return make(options, 0);
    } catch (const Error& failure) {
      if (failure.code() != ErrorCode::unavailable) throw;
      why_not = failure.what();
      return nullptr;
    }
  };
  if (auto cuda = runtime_info().has_cuda ? attempt(cuda_provider) : nullptr) {
    return {std::move(cuda), "it is the first GPU, and the CUDA provider loads"};
  }
  if (auto directml = has_directml() ? attempt(directml_provider) : nullptr) {
    return {std::move(directml), "it is the fastest GPU, and the DirectML provider loads"};
  }
  return {cpu_provider(options), why_not};
}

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
  check_graphs_on(device != nullptr || choice.provider->provider_device() != nullptr, options,
                  choice.reason);
  const Location location = device != nullptr ? device->location() : Location::cpu();
  Report static_report;
  static_report.device = to_string(location);
  static_report.device_name = device != nullptr ? device->name() : "host";
  static_report.device_reason = std::move(choice.reason);
  static_report.runtime_version = runtime_info().version;
  static_report.runtime_path = to_utf8(runtime_info().path);
  static_report.memory_limit = memory_limit_on(device, options);
  choice.provider->describe(static_report);

  const auto budget = std::make_shared<MemoryBudget>(device, options.memory_limit);
  const std::shared_ptr<const Provider> provider = std::move(choice.provider);
  const auto load =
      provider_kind(options) == ProviderKind::tensorrt ? tensorrt::load_stage : load_stage;
  auto stage = load(provider, source, budget, options, static_report);
  auto reference = load_reference(*stage, *provider, source, budget, options, static_report);
  StageGraph stage_graph =
      with_processors(std::move(stage), options.preprocess, options.postprocess);
  complete_metadata(stage_graph.edges.signature.metadata, source);
  return {std::move(stage_graph), budget, std::move(static_report), std::move(reference)};
}

}  // namespace

ProviderChoice choose_provider(const Options& options) {
  check_model_options(options);
  const ProviderKind kind = provider_kind(options);
  const bool any_device = options.device == "auto";
  if (auto bound = bound_provider(options)) return {std::move(bound)};
  if (kind == ProviderKind::named) return {named_provider(options)};
  if (kind == ProviderKind::automatic && any_device) return choose_automatically(options);
  if (kind == ProviderKind::cpu || options.device == "cpu") return {cpu_provider(options)};
  const int index = device_index(options.device, "cuda");
  if (kind == ProviderKind::tensorrt) return {tensorrt_provider(options, index)};
  return {cuda_provider(options, index)};
}

std::vector<ProviderChoice> choose_providers(const Options& options) {
  std::vector<ProviderChoice> choices;
  Options own = options;
  for (const std::string& device : listed_devices(options.device)) {
    own.device = device;
    choices.push_back(choose_provider(own));
  }
  return choices;
}

void log_load(const Model& model, std::string_view name, Clock::time_point start) {
  if (!is_logged(LogLevel::warning)) return;
  const Report report = model.report();
  std::vector<std::string> devices;
  for (const ReplicaReport& replica : report.replicas) devices.push_back(replica.device);
  if (devices.empty()) devices.push_back(report.device);
  const bool chosen = !report.device_reason.empty();
  // Whoever installed a provider for GPUs expects one.
  const bool unexpected =
      chosen && model.device().on_host() && (runtime_info().has_cuda || has_directml());
  write_log(unexpected ? LogLevel::warning : LogLevel::info,
            "{} is ready after {:.2f} s, on {} ({}) with ONNX Runtime {}.{}", name,
            std::chrono::duration<double>(Clock::now() - start).count(), join(devices),
            report.device_name, report.runtime_version,
            chosen ? " Chosen because: " + report.device_reason : "");
  for (const std::string& notice : report.notices)
    write_log(LogLevel::info, "{}: {}", name, notice);
}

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

Model load_model(const ModelSource& source, ProviderChoice choice, const Options& options) {
  std::vector<ProviderChoice> choices;
  choices.push_back(std::move(choice));
  return Model(load_impl(source, std::move(choices), options));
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
