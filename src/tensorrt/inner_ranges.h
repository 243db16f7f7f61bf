#pragma once

// Where TensorRT declines a node, its parts of the model have inputs in the middle of the graph,
// and the provider wants ranges for those too.

#include <string>
#include <string_view>
#include <vector>

#include "tensorrt/network.h"

namespace ortlane::tensorrt {

/// The tensors that the provider's error asks ranges for. Empty for any other error.
std::vector<std::string> tensors_without_range(std::string_view error);

/// Finds their ranges by running the model, without TensorRT, at the ends of the profile. Those
/// that other values give another shape are left out.
NamedRanges measure_ranges(const std::vector<std::string>& tensors, const Profile& profile,
                           const Network& network, const Provider& provider,
                           const std::shared_ptr<MemoryBudget>& budget);

}  // namespace ortlane::tensorrt
