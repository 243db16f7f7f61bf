#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ortlane/options.h"
#include "runtime/session.h"

namespace ortlane {

struct ProviderChoice {
  std::unique_ptr<Provider> provider;
  std::string reason{};  ///< Why "auto" chose it.
};

/// Checks the options, loads ONNX Runtime, and follows `options.device`, which names one device.
ProviderChoice choose_provider(const Options& options);
/// The same for each device of a list.
std::vector<ProviderChoice> choose_providers(const Options& options);

}  // namespace ortlane
