#include "platform/heap.h"

#include <malloc.h>

namespace ortlane::platform {

void release_large_blocks_at_once() {
#ifdef M_MMAP_THRESHOLD
  // The usual value, which setting it keeps from rising.
  ::mallopt(M_MMAP_THRESHOLD, 128 << 10);  // NOLINT(concurrency-mt-unsafe): it takes the lock.
#endif
}

}  // namespace ortlane::platform
