#pragma once

#include <optional>

#include "ortlane/options.h"
#include "runtime/model_source.h"

namespace ortlane {

/// What it takes to load a model again.
struct LoadArgs {
  std::optional<ModelSource> source;  ///< Empty for one that came as bytes.
  Options options;  ///< As given, before any tuning. They point into no memory of the caller's.
};

}  // namespace ortlane
