#pragma once

#include <functional>
#include <string_view>

#include "ortlane/export.h"

namespace ortlane {

enum class LogLevel { debug, info, warning, error };

/// "debug", "info", "warning" or "error".
ORTLANE_API std::string_view to_string(LogLevel level);

/// Its text ends in a NUL, and lasts for the callback's call.
struct LogRecord {
  LogLevel level = LogLevel::info;
  std::string_view source;   ///< "ortlane" or "onnxruntime".
  std::string_view message;  ///< One line of UTF-8, with control characters escaped.
};

using LogCallback = std::function<void(const LogRecord&)>;

/// Sends the process's messages from level `least` up to `callback`, or nowhere if it is null.
/// Any thread may call it, several at once and with locks held, so it must not call ortlane. What
/// it throws is dropped. The callback that it replaces is destroyed after its last call.
ORTLANE_API void set_log_callback(LogCallback callback, LogLevel least = LogLevel::info);

}  // namespace ortlane
