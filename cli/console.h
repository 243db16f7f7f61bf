#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

#include "ortlane/error.h"

namespace ortlane {

using Json = nlohmann::ordered_json;

/// Writes to standard output, and throws if that fails. Names in `text` must be `printable`.
void print(std::string_view text);
/// One line of ASCII, valid whatever bytes its strings hold.
void print_json(const Json& document);
/// Writes to standard error, so that it never mixes with a result.
void print_note(std::string_view note);
/// Sends the log to standard error from this level up. Throws `UsageError` if there is no such
/// level.
void print_log_from(std::string_view level);
/// As JSON on standard output, or as text on standard error.
void print_error(const Error& error, bool json);

}  // namespace ortlane
