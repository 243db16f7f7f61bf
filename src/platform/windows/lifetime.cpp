#include "platform/lifetime.h"

#include <array>
#include <atomic>
#include <cstdlib>

#include "platform/windows/win32.h"

namespace ortlane::platform {
namespace {

std::atomic<bool> exit_began = false;
std::array<std::atomic<void (*)()>, 2> exit_hooks{};

/// A DLL's exit handlers and destructors run after Windows has killed every other thread, so they
/// must wait for none. A program's own run before that.
bool other_threads_are_gone() {
  static auto* const is_shutting_down = reinterpret_cast<BOOLEAN (*)()>(reinterpret_cast<void*>(
      GetProcAddress(GetModuleHandleW(L"ntdll.dll"), "RtlDllShutdownInProgress")));
  return is_shutting_down != nullptr && is_shutting_down() != FALSE;
}

/// ONNX Runtime keeps pointers to our logger and is never unloaded, so neither are we.
bool pin_own_module() noexcept {
  HMODULE module = nullptr;
  return GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                            reinterpret_cast<LPCWSTR>(&exit_began), &module) != FALSE;
}

[[maybe_unused]] const bool kPinned = pin_own_module();

}  // namespace

bool exiting() { return exit_began.load(std::memory_order_relaxed) || other_threads_are_gone(); }

// Other DLLs' static objects outlive every handler of this module, so the first call is enough.
void watch_exit() {
  [[maybe_unused]] static const int once = std::atexit([] {
    for (const auto& step : exit_hooks) {
      if (auto* hook = step.load(); hook != nullptr && !other_threads_are_gone()) hook();
    }
    exit_began = true;
  });
}

void set_exit_hook(ExitStep step, void (*hook)()) {
  exit_hooks.at(static_cast<std::size_t>(step)) = hook;
}

// Windows has no fork.

Origin::Origin() : forks_(0) {}
bool Origin::forked() const { return forks_ != 0; }
bool Origin::abandoned() const { return exiting(); }

ForkGuard::ForkGuard(Length /*length*/) {}
ForkGuard::~ForkGuard() = default;
bool ForkGuard::was_overrun() { return false; }
ForkGuard::Pause::Pause() : depth_(0) {}
ForkGuard::Pause::~Pause() = default;

void ForkSafeMutex::lock() { mutex_.lock(); }
void ForkSafeMutex::unlock() { mutex_.unlock(); }

}  // namespace ortlane::platform
