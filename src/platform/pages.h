#pragma once

#include <cstddef>

namespace ortlane::platform {

/// Private, zeroed pages that go back to the system when unmapped. Null if there is no room.
void* map_pages(std::size_t bytes);
void unmap_pages(void* pages, std::size_t bytes) noexcept;

/// Lets a forked child read `pages`, which a driver may have forbidden when it pinned them.
void keep_across_fork(void* pages, std::size_t bytes) noexcept;

}  // namespace ortlane::platform
