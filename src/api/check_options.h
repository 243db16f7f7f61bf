#pragma once

#include "ortlane/options.h"

namespace ortlane {

/// Each throws for values out of range, and for options that would have no effect.
void check_model_options(const Options& options);
void check_pipeline_options(const Options& options);

}  // namespace ortlane
