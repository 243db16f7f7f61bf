#pragma once

#include <chrono>
#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string_view>

#include "ortlane/error.h"
#include "ortlane/options.h"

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

/// One line on standard error, if that is a terminal. It is erased at the end.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void show(const LoadProgress& progress);
  /// With the time that is left. It may be called for every batch.
  void show_rows(std::int64_t done, std::int64_t total);
  void show(const TuneProgress& progress);

 private:
  bool shown_ = false;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::chrono::steady_clock::time_point next_draw_ = start_;
};

}  // namespace ortlane
