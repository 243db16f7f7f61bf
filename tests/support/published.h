#pragma once

#include <string>

#include "platform/process.h"
#include "support/fixture.h"

namespace ortlane::testing {

/// The file of a model that `make test` downloads.
inline std::string published(const std::string& name) {
  const auto folder = platform::environment("ORTLANE_MODELS");
  return (folder ? *folder : built_file("../models").string()) + "/" + name + ".onnx";
}

}  // namespace ortlane::testing
