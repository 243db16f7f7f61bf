#include "platform/memory.h"

#include "platform/windows/win32.h"

namespace ortlane::platform {

/// Present for a file in memory, whose content is used as it is.
struct Mapping::Watch {};

void* map_pages(std::size_t bytes) {
  return VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void unmap_pages(void* pages, std::size_t /*bytes*/) noexcept {
  VirtualFree(pages, 0, MEM_RELEASE);
}

void keep_across_fork(void* /*pages*/, std::size_t /*bytes*/) noexcept {}

AcceptBusErrors::AcceptBusErrors() : was_blocked_(false) {}
AcceptBusErrors::~AcceptBusErrors() = default;

Mapping::Mapping(const File& file, std::size_t bytes) : data_(nullptr), bytes_(bytes) {
  if (file.content_) {
    static Watch in_memory;
    watch_ = &in_memory;
    data_ = reinterpret_cast<std::byte*>(file.content_->data());
    return;
  }
  const OwnedHandle section(
      CreateFileMappingW(handle_of(file), nullptr, PAGE_READONLY, 0, 0, nullptr));
  checked(section != nullptr);
  data_ = static_cast<std::byte*>(MapViewOfFile(section.get(), FILE_MAP_READ, 0, 0, bytes));
  checked(data_ != nullptr);
}

Mapping::~Mapping() {
  if (watch_ == nullptr) UnmapViewOfFile(data_);
}

bool Mapping::has_failed() const { return false; }

// Only for cold files, and Windows calls none cold.
void Mapping::fetch(std::uint64_t /*offset*/, std::size_t /*bytes*/) const {}

void Mapping::release_pages() const {
  if (watch_ != nullptr) return;
  // Unlocking pages that are not locked takes them out of the working set.
  VirtualUnlock(data_, bytes_);
  // Wine does that for this call instead, which Windows refuses for a mapped file.
  VirtualAlloc(data_, bytes_, MEM_RESET, PAGE_READONLY);
}

std::size_t physical_memory_bytes() {
  MEMORYSTATUSEX status{};
  status.dwLength = sizeof status;
  checked(GlobalMemoryStatusEx(&status));
  return status.ullTotalPhys;
}

ResidentMemory resident_memory() {
  PROCESS_MEMORY_COUNTERS counters{};
  GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters);
  // The last is all private memory, of which some may be paged out.
  return {counters.WorkingSetSize, counters.PeakWorkingSetSize, counters.PagefileUsage};
}

void reset_resident_peak() {}

// The heap does so by itself.
void return_large_blocks_to_system() {}

}  // namespace ortlane::platform
