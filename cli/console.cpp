#include "console.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <system_error>

#include "commands.h"
#include "core/text.h"
#include "ortlane/log.h"
#include "platform/process.h"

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

constexpr std::size_t kWidth = 30;
constexpr std::chrono::milliseconds kBetweenDraws(100);

void redraw(const std::string& line) {
  static_cast<void>(std::fputs(("\r\x1b[K" + line).c_str(), stderr));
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

ProgressBar::~ProgressBar() {
  if (shown_) redraw("");
}

void ProgressBar::show_rows(std::int64_t done, std::int64_t total) {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_draw_ && done < total) return;
  next_draw_ = now + kBetweenDraws;
  if (!platform::stderr_is_terminal()) return;
  shown_ = true;
  const auto spent = std::chrono::duration_cast<std::chrono::milliseconds>(now - start_).count();
  const double share = static_cast<double>(done) / static_cast<double>(total);
  const auto left =
      done == 0 ? 0
                : static_cast<std::int64_t>(static_cast<double>(spent) * (1 / share - 1) / 1000);
  redraw(format("running [{:<{}}] {} of {} rows{}", std::string(kWidth * done / total, '#'), kWidth,
                done, total, left > 0 ? format(", {}:{:02} left", left / 60, left % 60) : ""));
}

void ProgressBar::show(const TuneProgress& progress) {
  if (!platform::stderr_is_terminal()) return;
  shown_ = true;
  // A line that wraps cannot be erased, and the end of a candidate says the most.
  const std::string name = printable(progress.candidate);
  const std::string_view end =
      std::string_view(name).substr(name.size() - std::min(name.size(), kWidth));
  const std::string filled(kWidth * progress.done / progress.total, '#');
  redraw(format("tuning [{:<{}}] {} of {}: {}", filled, kWidth, progress.done + 1, progress.total,
                printable(end)));
}

void ProgressBar::show(const LoadProgress& progress) {
  if (!platform::stderr_is_terminal()) return;
  shown_ = true;
  if (progress.total == 0) return redraw(format("{}...", progress.step));
  const std::string filled(kWidth * progress.done / progress.total, '#');
  const auto amount = [&](std::uint64_t count) {
    return progress.step == "building" ? std::to_string(count) : describe_bytes(count);
  };
  redraw(format("{} [{:<{}}] {} of {}", progress.step, filled, kWidth, amount(progress.done),
                amount(progress.total)));
}

}  // namespace ortlane
