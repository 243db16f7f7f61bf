#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ortlane/options.h"
#include "runtime/session.h"

namespace ortlane {

/// What `Options::provider` asks for. Any provider from a plugin is `named`.
enum class ProviderKind { automatic, cpu, cuda, tensorrt, directml, named };

ProviderKind provider_kind(const Options& options);

/// "openvino" for "OpenVINOExecutionProvider", "OpenVINO" or itself.
std::string short_provider_name(std::string_view name);

/// Whether one of the `provider_options` is TensorRT's. The rest are for CUDA behind it.
inline bool is_tensorrt_option(std::string_view key) { return key.starts_with("trt_"); }

/// ONNX Runtime silently gives the nodes that a provider declines to the next. This notes them, and
/// throws `unsupported` if `provider`, in its full name, has taken none.
void review_placement(const Placement& placement, const std::string& provider,
                      std::vector<std::string>& notices);

/// The part of `Provider::fingerprint` that all have. `settings` are the provider's options.
std::string fingerprint_of(const Options& options,
                           const std::map<std::string, std::string>& settings);

/// The N of a device "KIND:N", or 0 for "KIND" and "auto". Throws for any other.
int device_index(std::string_view device, std::string_view kind);

std::unique_ptr<Provider> cpu_provider(const Options& options);

/// Throws `unavailable`, naming what is missing and the fix.
std::unique_ptr<Provider> cuda_provider(const Options& options, int index);
/// The same, with TensorRT for each `SessionSpec` that asks for it.
std::unique_ptr<Provider> tensorrt_provider(const Options& options, int index);

bool has_directml();
/// `index` counts the GPUs from the fastest on. Throws `unavailable`.
std::unique_ptr<Provider> directml_provider(const Options& options, int index);

/// DirectML or WebGPU, if the options name one of them, and else null.
std::unique_ptr<Provider> bound_provider(const Options& options);
/// Whether they do.
bool is_bound_provider(const Options& options);

/// Any other that `options.provider` names: built into ONNX Runtime, or from a plugin.
std::unique_ptr<Provider> named_provider(const Options& options);

}  // namespace ortlane
