#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "device/device.h"
#include "ortlane/options.h"

namespace ortlane {

/// Each throws for values out of range, and for options that would have no effect.
void check_model_options(const Options& options);
void check_pipeline_options(const Options& options);

// The option `device`, and the options whose meaning depends on it.

/// Throws if graphs are required and `device` is null. `reason` says why it is, if that is known.
void check_graphs_on(bool is_gpu, const Options& options, const std::string& reason);

/// For the report.
std::size_t memory_limit_on(const Device* device, const Options& options);

/// The entries of the option `device`: one, or one for each replica.
std::vector<std::string> listed_devices(const std::string& device);

}  // namespace ortlane
