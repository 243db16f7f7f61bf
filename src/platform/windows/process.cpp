#include "platform/process.h"

#include <fcntl.h>
#include <intrin.h>
#include <io.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdio>

#include "core/text.h"
#include "platform/windows/win32.h"

namespace ortlane::platform {
namespace {

std::atomic<bool> interrupted = false;

/// A second Ctrl-C goes on to the handler that ends the process.
BOOL WINAPI hold_interruption(DWORD event) {
  return (event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT) && !interrupted.exchange(true);
}

}  // namespace

std::optional<std::string> environment(const char* name) {
  const std::wstring wide = to_wide(name);
  const std::wstring value = get_text(
      [&](wchar_t* to, DWORD size) { return GetEnvironmentVariableW(wide.c_str(), to, size); });
  return value.empty() ? std::nullopt : std::optional(from_wide(value));
}

std::filesystem::path executable_path() {
  return get_text([](wchar_t* to, DWORD size) { return GetModuleFileNameW(nullptr, to, size); });
}

std::vector<std::string> program_arguments(int /*count*/, char** /*words*/) {
  int count = 0;
  wchar_t** words = CommandLineToArgvW(GetCommandLineW(), &count);
  const LocalMemory memory(static_cast<void*>(words));
  std::vector<std::string> arguments;
  for (int index = 1; index < count; ++index) arguments.push_back(from_wide(words[index]));
  return arguments;
}

std::vector<std::string> own_command_line() {
  std::vector<std::string> words = program_arguments(0, nullptr);
  words.insert(words.begin(), to_utf8(executable_path()));
  return words;
}

int core_count() {
  DWORD_PTR own = 0;
  DWORD_PTR all = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &own, &all);
  // A mask covers one group of at most 64 cores.
  if (own != all) return std::max(1, std::popcount(own));
  return std::max(1, static_cast<int>(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS)));
}

void lower_thread_priority() { SetThreadPriority(GetCurrentThread(), THREAD_PRIORITY_IDLE); }

int thread_id() { return static_cast<int>(GetCurrentThreadId()); }

bool stderr_is_terminal() {
  DWORD mode = 0;
  return GetConsoleMode(GetStdHandle(STD_ERROR_HANDLE), &mode) != FALSE;
}

Utf8Console::Utf8Console() : previous_code_page_(GetConsoleOutputCP()) {
  for (std::FILE* stream : {stdin, stdout, stderr}) {
    static_cast<void>(_setmode(_fileno(stream), _O_BINARY));
  }
  SetConsoleOutputCP(CP_UTF8);
  HANDLE screen = GetStdHandle(STD_ERROR_HANDLE);
  if (DWORD mode = 0; GetConsoleMode(screen, &mode) != FALSE) {
    SetConsoleMode(screen, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
  }
}

// The console outlives the process.
Utf8Console::~Utf8Console() { SetConsoleOutputCP(previous_code_page_); }

std::string processor_kind() {
  std::array<int, 4> vendor{};
  std::array<int, 4> model{};
  std::array<int, 4> features{};
  __cpuidex(vendor.data(), 0, 0);
  __cpuidex(model.data(), 1, 0);
  __cpuidex(features.data(), 7, 0);
  // The second word of the model has the number of the core that asked.
  return format("{:x} {:x} {:x} {:x} {:x} {:x}", vendor[1], model[0], model[2], model[3],
                features[1], features[2]);
}

Interruption::Interruption() { SetConsoleCtrlHandler(hold_interruption, TRUE); }

Interruption::~Interruption() {
  SetConsoleCtrlHandler(hold_interruption, FALSE);
  // A shell stops its script only for this status.
  if (interrupted) ExitProcess(STATUS_CONTROL_C_EXIT);
}

void Interruption::check() const {
  if (interrupted) fail(ErrorCode::cancelled, "The run was interrupted.");
}

}  // namespace ortlane::platform
