#pragma once

#include <memory>

#include "exec/runner.h"
#include "schedule/padding.h"

namespace ortlane {

/// Pads each request and trims its results, for `pad` without `max_batch`. The batcher pads as it
/// writes rows into a batch, which saves a copy each way.
std::unique_ptr<Runner> padder(std::unique_ptr<Runner> inner, Padding padding, TensorCopier copier);

}  // namespace ortlane
