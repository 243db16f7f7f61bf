#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ortlane/options.h"
#include "runtime/session.h"

namespace ortlane {

/// What `Options::provider` asks for. Any provider from a plugin is `named`.
enum class ProviderKind { automatic, cpu, cuda, tensorrt, named };

ProviderKind provider_kind(const Options& options);

/// "openvino" for "OpenVINOExecutionProvider", "OpenVINO" or itself.
std::string short_provider_name(std::string_view name);

/// Whether one of the `provider_options` is TensorRT's. The rest are for CUDA behind it.
inline bool is_tensorrt_option(std::string_view key) { return key.starts_with("trt_"); }

/// ONNX Runtime silently gives the nodes that a provider declines to the next. This notes them, and
/// throws `unsupported` if `provider`, in its full name, has taken none.
void review_placement(const Placement& placement, const std::string& provider,
                      std::vector<std::string>& notices);

std::unique_ptr<Provider> cpu_provider(const Options& options);

/// Throws `unavailable`, naming what is missing and the fix.
std::unique_ptr<Provider> cuda_provider(const Options& options, int index);
/// The same, with TensorRT for each `SessionSpec` that asks for it.
std::unique_ptr<Provider> tensorrt_provider(const Options& options, int index);

/// Any other that `options.provider` names: built into ONNX Runtime, or from a plugin.
std::unique_ptr<Provider> named_provider(const Options& options);

}  // namespace ortlane
