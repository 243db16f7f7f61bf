#pragma once

#include <string_view>

#include "core/errors.h"
#include "core/text.h"
#include "ortlane/log.h"

namespace ortlane {

/// Whether anyone listens at this level. It costs one load.
bool is_logged(LogLevel level) noexcept;

/// `source` is a literal. The message is made `printable` here.
void send_log(LogLevel level, std::string_view source, std::string_view message) noexcept;

/// For what an operator would want to know, and never for each request.
template <class... Args>
void write_log(LogLevel level, fmt::format_string<const Args&...> pattern,
               const Args&... args) noexcept {
  if (!is_logged(level)) return;
  ignore_errors([&] { send_log(level, "ortlane", format(pattern, args...)); });
}

}  // namespace ortlane
