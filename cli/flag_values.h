#pragma once

// The text of flags, as values. A bad one throws `UsageError`.

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "ortlane/model.h"
#include "ortlane/options.h"

namespace ortlane {

/// "--memory-limit" for "memory_limit".
std::string flag_of(std::string_view option);
void set_option(Options& options, std::string_view option, std::string_view text);
/// `Model::load`, which alone can judge some options, with a progress bar on a terminal.
Model load_with_flags(const std::filesystem::path& model, const Options& options);

/// Adds "x=1x3x224x224" to the last entry, or starts another if that one has the input already.
void add_shape(std::vector<Shapes>& rotation, std::string_view text);
/// "1,8".
std::vector<int> parse_callers(std::string_view text);
double parse_seconds(std::string_view text);
std::int64_t parse_max_integer(std::string_view text);

}  // namespace ortlane
