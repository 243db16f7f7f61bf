#include "platform/mapping.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <system_error>

#include "platform/fork.h"

namespace ortlane::platform {

/// What the signal handler knows of a mapping. It takes no lock, so these are reused, never freed.
struct Mapping::Watch {
  std::atomic<std::byte*> start = nullptr;  ///< Null while it is unused.
  std::atomic<std::size_t> bytes = 0;
  std::atomic<bool> failed = false;
  Watch* next = nullptr;
};

namespace {

constexpr int kPopulateRead = 22;  // MADV_POPULATE_READ, which older headers lack.

std::atomic<Mapping::Watch*> watches = nullptr;
ForkSafeMutex watches_mutex;  // Guards the next two, and changes to the list.
int watched_count = 0;
struct sigaction programs_action{};

void on_bus_error(int number, siginfo_t* info, void* context) {
  const bool is_fault = info->si_code > 0;
  const auto address = reinterpret_cast<std::uintptr_t>(info->si_addr);
  for (Mapping::Watch* watch = watches; is_fault && watch != nullptr; watch = watch->next) {
    std::byte* start = watch->start;
    const std::size_t bytes = watch->bytes;
    if (start == nullptr || address - reinterpret_cast<std::uintptr_t>(start) >= bytes) continue;
    watch->failed = true;
    if (mmap(start, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == start) {
      return;
    }
  }
  if (programs_action.sa_handler == SIG_DFL || programs_action.sa_handler == SIG_IGN) {
    sigaction(number, &programs_action, nullptr);
    if (!is_fault) static_cast<void>(raise(number));  // A fault comes again by itself.
  } else if ((programs_action.sa_flags & SA_SIGINFO) != 0) {
    programs_action.sa_sigaction(number, info, context);
  } else {
    programs_action.sa_handler(number);
  }
}

bool handles_bus_errors() {
  struct sigaction current{};
  return sigaction(SIGBUS, nullptr, &current) == 0 && current.sa_sigaction == on_bus_error;
}

Mapping::Watch* start_watching(std::byte* start, std::size_t bytes) {
  const std::lock_guard lock(watches_mutex);
  Mapping::Watch* watch = watches;
  while (watch != nullptr && watch->start != nullptr) watch = watch->next;
  if (watch == nullptr) watches = watch = new Mapping::Watch{.next = watches};
  watch->failed = false;
  watch->bytes = bytes;
  watch->start = start;
  if (watched_count++ == 0 && !handles_bus_errors()) {
    struct sigaction ours{};
    ours.sa_sigaction = on_bus_error;
    ours.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGBUS, &ours, &programs_action);
  }
  return watch;
}

void stop_watching(Mapping::Watch& watch) {
  const std::lock_guard lock(watches_mutex);
  watch.start = nullptr;
  // A handler that the program has installed meanwhile stays.
  if (--watched_count == 0 && handles_bus_errors()) sigaction(SIGBUS, &programs_action, nullptr);
}

/// Returns whether SIGBUS was blocked before.
bool mask_bus_errors(int how) {
  sigset_t only;
  sigset_t before;
  sigemptyset(&only);
  sigaddset(&only, SIGBUS);
  pthread_sigmask(how, &only, &before);
  return sigismember(&before, SIGBUS) == 1;
}

}  // namespace

AcceptBusErrors::AcceptBusErrors() : was_blocked_(mask_bus_errors(SIG_UNBLOCK)) {}

AcceptBusErrors::~AcceptBusErrors() {
  if (was_blocked_) mask_bus_errors(SIG_BLOCK);
}

Mapping::Mapping(const File& file, std::size_t bytes)
    : data_(static_cast<std::byte*>(
          mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, file.descriptor(), 0))),
      bytes_(bytes) {
  if (data_ == MAP_FAILED) throw std::system_error(errno, std::generic_category());
  watch_ = start_watching(data_, bytes_);  // NOLINT(*-prefer-member-initializer)
}

Mapping::~Mapping() {
  stop_watching(*watch_);
  munmap(data_, bytes_);
}

bool Mapping::has_failed() const { return watch_->failed; }

void Mapping::fetch(std::uint64_t offset, std::size_t bytes) const {
  const std::size_t lead = offset % static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  std::byte* start = data_ + offset - lead;
  madvise(start, lead + bytes, MADV_WILLNEED);  // One large read, where faults make many small.
  madvise(start, lead + bytes, kPopulateRead);
  madvise(start, lead + bytes, MADV_DONTNEED);
}

void Mapping::let_go() const { madvise(data_, bytes_, MADV_DONTNEED); }

}  // namespace ortlane::platform
