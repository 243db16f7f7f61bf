#pragma once

#include <vector>

#include "rewrite/peak.h"

namespace ortlane {

/// `read_peak` for a whole model. The first large weight that it is asked about makes it read all
/// the large ones, on several threads. The results are not cached: showing that they still hold
/// would take the same read.
rewrite::FindPeak parallel_peaks(std::vector<Weight> weights);

}  // namespace ortlane
