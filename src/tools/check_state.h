#pragma once

#include <string>

#include "tools/call_ways.h"
#include "tools/examples.h"

namespace ortlane {

/// Steps several sequences at once, beside a baseline that is fed its own state, and ends with
/// the state of each. Under `max_batch` they also step in one call. Returns what it did.
std::string step_sequences(const Model& model, const Options& options, Examples& examples,
                           const Judge& judge);

}  // namespace ortlane
