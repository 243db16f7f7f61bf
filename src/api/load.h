#pragma once

#include <memory>
#include <string>

#include "ortlane/model.h"
#include "runtime/session.h"

namespace ortlane {

struct ProviderChoice {
  std::unique_ptr<Provider> provider;
  std::string reason{};  ///< Why "auto" chose it.
};

/// Checks the options, loads ONNX Runtime, and follows `options.device`.
ProviderChoice choose_provider(const Options& options);

/// Puts a model together. Tests bring the simulated device in here.
Model load_model(const ModelSource& source, ProviderChoice choice, const Options& options);

}  // namespace ortlane
