#pragma once

// This folder's headers serve every system. linux/ and windows/ each implement them, and the build
// takes one of the two.

#include <cstdint>

namespace ortlane::platform {

#ifdef _WIN32
inline constexpr bool kIsWindows = true;
#else
inline constexpr bool kIsWindows = false;
#endif

/// A file descriptor, or a Windows `HANDLE`.
using NativeHandle = std::intptr_t;
inline constexpr NativeHandle kNoHandle = -1;

}  // namespace ortlane::platform
