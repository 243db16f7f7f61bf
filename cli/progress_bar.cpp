#include "progress_bar.h"

#include <cstdio>

#include "core/text.h"
#include "platform/process.h"

namespace ortlane {
namespace {

constexpr std::size_t kWidth = 30;

void redraw(const std::string& line) {
  static_cast<void>(std::fputs(("\r\x1b[K" + line).c_str(), stderr));
}

}  // namespace

ProgressBar::~ProgressBar() {
  if (shown_) redraw("");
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
