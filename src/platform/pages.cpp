#include "platform/pages.h"

#include <sys/mman.h>

namespace ortlane::platform {

void* map_pages(std::size_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return pages == MAP_FAILED ? nullptr : pages;
}

void unmap_pages(void* pages, std::size_t bytes) noexcept { munmap(pages, bytes); }

void keep_across_fork(void* pages, std::size_t bytes) noexcept {
  madvise(pages, bytes, MADV_DOFORK);
}

}  // namespace ortlane::platform
