#pragma once

// The text of flags, as values. A bad one throws `UsageError`.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ortlane/model.h"
#include "ortlane/options.h"

namespace ortlane {

/// "--memory-limit" for "memory_limit".
std::string flag_of(std::string_view option);
/// Whether the option is true or false, and so needs no value.
bool is_switch(const OptionInfo& option);
/// The command line, with "=true" after each switch that has no value. The parser would take a
/// model that follows for the value.
std::vector<std::string> with_switch_values(std::span<const std::string> words);
void set_option(Options& options, std::string_view option, std::string_view text);

/// Adds "x=1x3x224x224" to the last entry, or starts another if that one has the input already.
void add_shape(std::vector<Shapes>& rotation, std::string_view text);
/// "1,8".
std::vector<int> parse_callers(std::string_view text);
std::vector<std::int64_t> parse_batches(std::string_view text);
double parse_seconds(std::string_view text);
/// "90", "90s" or "500ms".
std::chrono::nanoseconds parse_budget(std::string_view text);
std::int64_t parse_max_integer(std::string_view text);

}  // namespace ortlane
