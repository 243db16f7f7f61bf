#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "bench_table.h"

namespace ortlane {

/// An SVG file of latency against throughput, with a point for each line of the table. `title` may
/// hold any bytes.
std::string plot_as_svg(const std::vector<Heat>& heats, std::string_view title);

}  // namespace ortlane
