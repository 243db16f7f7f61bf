#include "progress_bar.h"

#include <algorithm>
#include <cstdio>

#include "core/text.h"
#include "platform/process.h"

namespace ortlane {
namespace {

constexpr std::size_t kWidth = 30;
constexpr std::chrono::milliseconds kBetweenDraws(100);

void redraw(const std::string& line) {
  static_cast<void>(std::fputs(("\r\x1b[K" + line).c_str(), stderr));
}

}  // namespace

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
