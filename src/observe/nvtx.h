#pragma once

/// Ranges for NVIDIA's profilers, in the domain "ortlane".
namespace ortlane::nvtx {

/// Whether a profiler has started this process.
bool is_watched();

/// Ranges nest on each thread.
void begin_range(const char* name) noexcept;
void end_range() noexcept;

}  // namespace ortlane::nvtx
