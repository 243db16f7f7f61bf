#pragma once

// Calls of the sizes that `max_batch` and `pad` treat in different ways. Each function makes them
// alone and then at once, and returns which they were.

#include <string>

#include "tools/call_ways.h"
#include "tools/examples.h"

namespace ortlane {

/// Calls that fill each bucket, that are padded up to one, and that are split.
std::string call_in_batches(const Model& model, Examples& examples, const Judge& judge);

/// Calls of each size in `pad`, and of a size that is padded up to it.
std::string call_padded(const Model& model,
                        const std::map<std::string, std::vector<std::int64_t>>& pad,
                        Examples& examples, const Judge& judge);

}  // namespace ortlane
