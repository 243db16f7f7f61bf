#pragma once

namespace ortlane::platform {

/// For a program, never the library: from now on a large allocation goes back to the system when
/// it is freed. glibc would keep batch-sized blocks in each thread's heap, where the gaps between
/// them double a long run's memory.
void release_large_blocks_at_once();

}  // namespace ortlane::platform
