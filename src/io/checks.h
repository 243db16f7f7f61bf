#pragma once

// What a tensor file may claim. docs/limits.md states the same figures.

#include <cstddef>
#include <cstdint>

#include "core/text.h"

namespace ortlane::io {

/// NumPy's own limit. It also bounds the nesting of JSON lists.
inline constexpr std::size_t kMaxRank = 64;
/// Of a file that is read whole, and of all that such an archive unpacks to.
inline constexpr std::uint64_t kMaxFileBytes = std::uint64_t{64} << 30U;
inline constexpr std::size_t kMaxNpyHeaderBytes = std::size_t{64} << 10U;

/// For a reader's findings. `open_tensor_file` puts the file's name in front.
template <class... Args>
[[noreturn]] void refuse(fmt::format_string<const Args&...> pattern, const Args&... args) {
  fail(ErrorCode::invalid_argument, pattern, args...);
}

inline void check_file_size(std::uint64_t bytes) {
  if (bytes > kMaxFileBytes)
    refuse("It is larger than the limit of {}.", describe_bytes(kMaxFileBytes));
}

inline void add_dimension(Shape& shape, std::int64_t size) {
  if (shape.size() == kMaxRank) refuse("A tensor may have at most {} dimensions.", kMaxRank);
  shape.push_back(size);
}

}  // namespace ortlane::io
