#include "platform/process.h"

#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <system_error>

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

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): we never set one
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::filesystem::path executable_path() {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored);
}

std::vector<std::string> own_command_line() {
  std::vector<std::string> words;
  std::ifstream file("/proc/self/cmdline");
  for (std::string word; std::getline(file, word, '\0');) words.push_back(word);
  words.at(0) = executable_path();
  return words;
}

std::vector<std::string> program_arguments(int count, char** words) {
  return {words + std::min(count, 1), words + count};
}

int core_count() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? std::max(1, CPU_COUNT(&cores)) : 1;
}

void lower_thread_priority() {
  constexpr int kNicest = 19;
  ::setpriority(PRIO_PROCESS, static_cast<id_t>(thread_id()), kNicest);
}

// glibc has `gettid` only from 2.30.
int thread_id() { return static_cast<int>(syscall(SYS_gettid)); }

bool stderr_is_terminal() { return isatty(STDERR_FILENO) != 0; }

Utf8Console::Utf8Console() = default;
Utf8Console::~Utf8Console() = default;

std::string processor_kind() {
  std::string kind;
  // Reading /proc/cpuinfo can wake every core.
  std::getline(std::ifstream("/sys/devices/system/cpu/modalias"), kind);
  return kind;
}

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
