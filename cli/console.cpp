#include "console.h"

#include <cerrno>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <system_error>

#include "commands.h"
#include "core/text.h"
#include "ortlane/log.h"

namespace ortlane {
namespace {

std::string json_line(const Json& document) {
  return document.dump(-1, ' ', true, Json::error_handler_t::replace) + '\n';
}

bool write(std::FILE* stream, std::string_view text) {
  return std::fwrite(text.data(), 1, text.size(), stream) == text.size() &&
         std::fflush(stream) == 0;
}

/// ONNX Runtime's messages quote a model's names as they are, and may have several lines.
std::string printable_lines(std::string_view text) {
  std::string lines;
  while (!text.empty()) {
    const auto line = text.substr(0, text.find('\n'));
    lines += (lines.empty() ? "" : "  ") + printable(line) + '\n';
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return lines;
}

}  // namespace

void print(std::string_view text) {
  if (!write(stdout, text)) {
    fail(ErrorCode::runtime, "Cannot write to standard output: {}.",
         std::generic_category().message(errno));
  }
}

void print_json(const Json& document) { print(json_line(document)); }

void print_note(std::string_view note) { write(stderr, printable_lines(format("note: {}", note))); }

void print_log_from(std::string_view level) {
  const auto print_record = [](const LogRecord& record) {
    write(stderr, format("{} {}: {}\n", record.source, to_string(record.level), record.message));
  };
  for (const auto least : {LogLevel::debug, LogLevel::info, LogLevel::warning, LogLevel::error}) {
    if (to_string(least) == level) return set_log_callback(print_record, least);
  }
  throw UsageError(format("--log must be debug, info, warning or error, not {}.", quote(level)));
}

void print_error(const Error& error, bool json) {
  const Json document{{"error", {{"code", to_string(error.code())}, {"message", error.what()}}}};
  if (json && write(stdout, json_line(document))) return;
  write(stderr, printable_lines(format("error: {}", error.what())));
}

}  // namespace ortlane
