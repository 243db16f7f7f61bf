#pragma once

// The option `device`, and the options whose meaning depends on it.

#include <cstddef>
#include <string>
#include <vector>

#include "device/device.h"
#include "ortlane/options.h"

namespace ortlane {

/// Throws if graphs are required and `device` is null. `reason` says why it is, if that is known.
void check_graphs_on(const Device* device, const Options& options, const std::string& reason);

/// For the report.
std::size_t memory_limit_on(const Device* device, const Options& options);

/// The entries of the option `device`: one, or one for each replica.
std::vector<std::string> listed_devices(const std::string& device);

}  // namespace ortlane
