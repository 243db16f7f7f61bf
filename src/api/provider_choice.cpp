#include "api/provider_choice.h"

#include "api/check_options.h"
#include "api/device_options.h"
#include "core/text.h"
#include "runtime/loader.h"
#include "runtime/provider_kind.h"
#include "runtime/providers.h"

namespace ortlane {
namespace {

int cuda_index(std::string_view device) {
  constexpr std::string_view kPrefix = "cuda:";
  if (device == "cuda") return 0;
  if (device.starts_with(kPrefix)) {
    const auto index = parse_number<int>(device.substr(kPrefix.size()));
    if (index && *index >= 0) return *index;
  }
  fail(ErrorCode::invalid_argument, R"(device must be "auto", "cpu", "cuda" or "cuda:N", not {}.)",
       quote(device));
}

ProviderChoice choose_automatically(const Options& options) {
  if (!runtime_info().has_cuda) {
    return {cpu_provider(options),
            "this ONNX Runtime has no CUDA provider; onnxruntime-gpu is the package that does"};
  }
  try {
    return {cuda_provider(options, 0), "it is the first GPU, and the CUDA provider loads"};
  } catch (const Error& failure) {
    if (failure.code() != ErrorCode::unavailable) throw;
    return {cpu_provider(options), failure.what()};
  }
}

}  // namespace

ProviderChoice choose_provider(const Options& options) {
  check_model_options(options);
  const ProviderKind kind = provider_kind(options);
  const bool any_device = options.device == "auto";
  if (kind == ProviderKind::named) return {named_provider(options)};
  if (kind == ProviderKind::automatic && any_device) return choose_automatically(options);
  if (kind == ProviderKind::cpu || options.device == "cpu") return {cpu_provider(options)};
  const int index = any_device ? 0 : cuda_index(options.device);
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

}  // namespace ortlane
