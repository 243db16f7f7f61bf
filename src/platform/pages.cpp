#include "platform/pages.h"

#include <sys/mman.h>

namespace ortlane::platform {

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

}  // namespace ortlane::platform
