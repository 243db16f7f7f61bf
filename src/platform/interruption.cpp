#include "platform/interruption.h"

#include <array>
#include <atomic>
#include <csignal>

#include "core/text.h"

namespace ortlane::platform {
namespace {

constexpr std::array kInterruptions{SIGINT, SIGTERM, SIGHUP};

std::atomic<int> held_signal = 0;

void hold_signal(int number) { held_signal = number; }

/// Leaves alone a signal that has another handler, such as one that nohup has set to be ignored.
void replace_handlers(void (*from)(int), void (*to)(int)) {
  for (const int number : kInterruptions) {
    struct sigaction action{};
    if (::sigaction(number, nullptr, &action) != 0 || action.sa_handler != from) continue;
    action.sa_handler = to;
    action.sa_flags = static_cast<int>(SA_RESTART | SA_RESETHAND);
    ::sigaction(number, &action, nullptr);
  }
}

}  // namespace

Interruption::Interruption() { replace_handlers(SIG_DFL, hold_signal); }

Interruption::~Interruption() {
  replace_handlers(hold_signal, SIG_DFL);
  // A shell stops its script only if the command has died of the signal.
  if (const int number = held_signal.exchange(0)) static_cast<void>(std::raise(number));
}

void Interruption::check() const {
  if (held_signal != 0) fail(ErrorCode::cancelled, "The run was interrupted.");
}

}  // namespace ortlane::platform
