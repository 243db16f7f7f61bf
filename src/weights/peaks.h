#pragma once

#include "rewrite/rewrite.h"
#include "weights/sources.h"

namespace ortlane {

/// `rewrite_model`, with the largest magnitude of each weight kept in the cache. Conversion needs
/// them before the optimised graph has a key, and a hit should not cost a read of the whole model.
Rewritten rewrite_with_cached_peaks(ParsedModel& parsed, const Options& options);

}  // namespace ortlane
