#include "runtime/provider_kind.h"

namespace ortlane {

ProviderKind provider_kind(const Options& options) {
  const std::string name = short_provider_name(options.provider);
  if (name == "auto") return ProviderKind::automatic;
  if (!options.provider_library.empty()) return ProviderKind::named;
  if (name == "cpu") return ProviderKind::cpu;
  if (name == "cuda") return ProviderKind::cuda;
  return name == "tensorrt" ? ProviderKind::tensorrt : ProviderKind::named;
}

std::string short_provider_name(std::string_view name) {
  constexpr std::string_view kSuffix = "executionprovider";
  std::string lower(name);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  // Not always at the end: OpenVINO's plugin has "OpenVINOExecutionProvider.AUTO".
  if (const auto at = lower.find(kSuffix); at != std::string::npos) lower.erase(at, kSuffix.size());
  return lower;
}

}  // namespace ortlane
