#pragma once

#include <string>

#include "platform/process.h"
#include "runtime/loader.h"
#include "support/fixture.h"

namespace ortlane::testing {

/// The file of a model that `make test` downloads.
inline std::string published(const std::string& name) {
  const auto folder = platform::environment("ORTLANE_MODELS");
  return (folder ? *folder : built_file("../models").string()) + "/" + name + ".onnx";
}

/// Older releases cannot load "silero_vad" with its rate as a constant, whoever has made it one.
inline bool folds_nested_branches() { return !runtime_is_before(28); }

}  // namespace ortlane::testing
