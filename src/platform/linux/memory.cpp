#include "platform/memory.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <fstream>
#include <string>
#include <system_error>

#include "platform/lifetime.h"
#include "platform/linux/descriptors.h"

namespace ortlane::platform {

/// What the SIGBUS handler knows of a mapping. The handler takes no lock, so entries are never
/// freed.
struct Mapping::Watch {
  std::atomic<std::byte*> start = nullptr;  ///< Null while it is unused.
  std::atomic<std::size_t> bytes = 0;
  std::atomic<bool> failed = false;
  Watch* next = nullptr;
};

namespace {

constexpr int kPopulateRead = 22;  // MADV_POPULATE_READ, which older headers lack.

std::atomic<Mapping::Watch*> watches = nullptr;
ForkSafeMutex watches_mutex;  // Guards `watched_count`, `previous_action` and list changes.
int watched_count = 0;
struct sigaction previous_action{};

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
  if (previous_action.sa_handler == SIG_DFL || previous_action.sa_handler == SIG_IGN) {
    sigaction(number, &previous_action, nullptr);
    if (!is_fault) static_cast<void>(raise(number));  // A real fault repeats by itself.
  } else if ((previous_action.sa_flags & SA_SIGINFO) != 0) {
    previous_action.sa_sigaction(number, info, context);
  } else {
    previous_action.sa_handler(number);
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
    sigaction(SIGBUS, &ours, &previous_action);
  }
  return watch;
}

void stop_watching(Mapping::Watch& watch) {
  const std::lock_guard lock(watches_mutex);
  watch.start = nullptr;
  // A handler that the program has installed meanwhile stays.
  if (--watched_count == 0 && handles_bus_errors()) sigaction(SIGBUS, &previous_action, nullptr);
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

void* map_pages(std::size_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
  madvise(pages, bytes, MADV_HUGEPAGE);  // One fault for each 2 MiB, where the system allows it.
  return pages;
}

void unmap_pages(void* pages, std::size_t bytes) noexcept { munmap(pages, bytes); }

void keep_across_fork(void* pages, std::size_t bytes) noexcept {
  madvise(pages, bytes, MADV_DOFORK);
}

AcceptBusErrors::AcceptBusErrors() : was_blocked_(mask_bus_errors(SIG_UNBLOCK)) {}

AcceptBusErrors::~AcceptBusErrors() {
  if (was_blocked_) mask_bus_errors(SIG_BLOCK);
}

Mapping::Mapping(const File& file, std::size_t bytes)
    : data_(static_cast<std::byte*>(
          mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, descriptor_of(file), 0))),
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

void Mapping::release_pages() const { madvise(data_, bytes_, MADV_DONTNEED); }

std::size_t physical_memory_bytes() {
  auto bytes = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  for (const char* file :
       {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (std::size_t limit = 0; std::ifstream(file) >> limit) bytes = std::min(bytes, limit);
  }
  return bytes;
}

ResidentMemory resident_memory() {
  ResidentMemory memory;
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (word == "VmRSS:") status >> memory.now;
    if (word == "VmHWM:") status >> memory.peak;
    if (word == "RssAnon:") status >> memory.anonymous;
  }
  return {memory.now * 1024, memory.peak * 1024, memory.anonymous * 1024};
}

void reset_resident_peak() { std::ofstream("/proc/self/clear_refs") << 5; }

void return_large_blocks_to_system() {
#ifdef M_MMAP_THRESHOLD
  // This is glibc's initial threshold. Setting it stops glibc from raising it.
  ::mallopt(M_MMAP_THRESHOLD, 128 << 10);  // NOLINT(concurrency-mt-unsafe): it takes the lock.
#endif
}

}  // namespace ortlane::platform
