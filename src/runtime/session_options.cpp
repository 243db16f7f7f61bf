#include "runtime/session_options.h"

#include "core/text.h"
#include "onnx/file_kinds.h"
#include "runtime/ort_values.h"
#include "runtime/providers.h"

namespace ortlane::ort {
namespace {

GraphOptimizationLevel level_of(Optimization optimization) {
  switch (optimization) {
    case Optimization::none: return ORT_DISABLE_ALL;
    case Optimization::basic: return ORT_ENABLE_BASIC;
    case Optimization::extended: return ORT_ENABLE_EXTENDED;
    case Optimization::layout: return ORT_ENABLE_LAYOUT;
    case Optimization::all: break;
  }
  return ORT_ENABLE_ALL;
}

}  // namespace

Owned<OrtSessionOptions> session_options(const Options& options) {
  auto owner = make<OrtSessionOptions>(api().CreateSessionOptions);
  OrtSessionOptions* made = owner.get();
  check(api().SetIntraOpNumThreads(made, options.threads));
  check(api().SetSessionGraphOptimizationLevel(made, level_of(options.optimization)));
  for (const auto& [name, size] : options.dimensions) {
    check(api().AddFreeDimensionOverrideByName(made, name.c_str(), size));
  }
  for (const auto& entry : options.session_config) {
    apply(ErrorCode::invalid_argument, "the session_config entry " + quote(entry.first), [&] {
      return api().AddSessionConfigEntry(made, entry.first.c_str(), entry.second.c_str());
    });
  }
  for (const auto& library : options.custom_ops) {
    apply(ErrorCode::unavailable, "the custom_ops library " + quote(library),
          [&] { return api().RegisterCustomOpsLibrary_V2(made, library.c_str()); });
  }
  return owner;
}

Settings cuda_settings(const Options& options, int index) {
  Settings settings = options.provider_options;
  settings["device_id"] = std::to_string(index);
  if (options.precision == Precision::fp32) settings["use_tf32"] = "0";
  // Without it, older releases keep that operator's statistics in float16. Newer ones ignore it.
  if (options.precision == Precision::fp16) {
    settings.try_emplace("enable_skip_layer_norm_strict_mode", "1");
  }
  // ONNX Runtime's own graphs ignore new inputs.
  settings.erase("enable_cuda_graph");
  if (provider_kind(options) == ProviderKind::tensorrt) {
    std::erase_if(settings, [](const auto& entry) { return is_tensorrt_option(entry.first); });
  }
  return settings;
}

void append_cuda(OrtSessionOptions* to, const Settings& settings,
                 std::optional<StreamHandle> stream) {
  const auto cuda = make<OrtCUDAProviderOptionsV2>(api().CreateCUDAProviderOptions);
  const SettingLists lists(settings);
  apply(ErrorCode::invalid_argument, "the provider_options", [&] {
    return api().UpdateCUDAProviderOptions(cuda.get(), lists.keys.data(), lists.values.data(),
                                           settings.size());
  });
  if (stream) {
    check(api().UpdateCUDAProviderOptionsWithValue(cuda.get(), "user_compute_stream", *stream));
  }
  apply(ErrorCode::unavailable, "its CUDA provider",
        [&] { return api().SessionOptionsAppendExecutionProvider_CUDA_V2(to, cuda.get()); });
}

void append_tensorrt(OrtSessionOptions* to, const Settings& settings,
                     std::optional<StreamHandle> stream) {
  const auto tensorrt = make<OrtTensorRTProviderOptionsV2>(api().CreateTensorRTProviderOptions);
  const SettingLists lists(settings);
  apply(ErrorCode::invalid_argument, "the provider_options", [&] {
    return api().UpdateTensorRTProviderOptions(tensorrt.get(), lists.keys.data(),
                                               lists.values.data(), settings.size());
  });
  if (stream) {
    check(api().UpdateTensorRTProviderOptionsWithValue(tensorrt.get(), "user_compute_stream",
                                                       *stream));
  }
  apply(ErrorCode::unavailable, "its TensorRT provider", [&] {
    return api().SessionOptionsAppendExecutionProvider_TensorRT_V2(to, tensorrt.get());
  });
}

std::vector<SharedWeight> apply_spec(const SessionSpec& spec, OrtSessionOptions* to) {
  std::vector<SharedWeight> shared;
  for (const auto& [name, tensor] : spec.shared) {
    shared.push_back({tensor, to_ort(tensor.view())});
    check(api().AddInitializer(to, name.c_str(), shared.back().value.get()));
  }
  for (const auto& [name, tensor] : spec.given) {
    const auto value = to_ort(tensor.view());
    const char* const key = name.c_str();
    const OrtValue* const pointer = value.get();
    check(api().AddExternalInitializers(to, &key, &pointer, 1));
  }
  if (spec.already_optimized) check(api().SetSessionGraphOptimizationLevel(to, ORT_DISABLE_ALL));
  if (!spec.save_optimized_to.empty()) {
    check(api().SetOptimizedModelFilePath(to, spec.save_optimized_to.c_str()));
    // It is expected to fail when it reads a withheld weight, and its status has any real error.
    check(api().SetSessionLogSeverityLevel(to, ORT_LOGGING_LEVEL_FATAL));
    check(api().AddSessionConfigEntry(to, "session.save_model_format", "ONNX"));
    check(api().AddSessionConfigEntry(to, "session.disable_prepacking", "1"));
  }
  return shared;
}

Owned<OrtSession> create_session(const ModelSource& source, OrtSessionOptions* options) {
  const platform::ForkGuard no_fork;
  try {
    if (!source.file().empty() && source.base_dir().empty()) {
      // Of a file, ONNX Runtime would go by the extension.
      if (is_ort_format(source.start(8))) {
        check(api().AddSessionConfigEntry(options, "session.load_model_format", "ORT"));
      }
      return make<OrtSession>(api().CreateSession, environment(), source.file().c_str(), options);
    }
    if (!source.base_dir().empty()) {
      check(api().AddSessionConfigEntry(options,
                                        "session.model_external_initializers_file_folder_path",
                                        to_utf8(source.base_dir()).c_str()));
    }
    // The source may be gone before the session is.
    check(api().AddSessionConfigEntry(options, "session.use_ort_model_bytes_directly", "0"));
    const std::string content = source.file().empty() ? "" : source.start(SIZE_MAX);
    const std::string_view bytes = source.file().empty() ? source.bytes() : content;
    return make<OrtSession>(api().CreateSessionFromArray, environment(), bytes.data(), bytes.size(),
                            options);
  } catch (const Error& failure) {
    source.explain(failure);
  }
}

Owned<OrtRunOptions> unsynchronized_run_options() {
  auto options = make<OrtRunOptions>(api().CreateRunOptions);
  check(api().AddRunConfigEntry(options.get(), "disable_synchronize_execution_providers", "1"));
  return options;
}

}  // namespace ortlane::ort
