#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

#include "core/text.h"
#include "ortlane/tensor.h"

namespace ortlane::io {

struct NamedTensor {
  std::string name;  ///< Empty when the file gives none.
  Tensor tensor;
  /// The file holds decimal text, so the tensor's type is only the best fit for it.
  bool from_text = false;
};

/// A tensor of a file, whose elements may still be unread. Use `read_all` or `read_rows`, not both.
struct OpenTensor {
  std::string name;  ///< Empty when the file gives none.
  Shape shape;
  std::function<Tensor()> read_all;  ///< May be called only once.
  /// The next entries along the first axis. Null unless the file has them one after another.
  std::function<Tensor(std::int64_t rows)> read_rows{};
  bool from_text = false;  ///< As in `NamedTensor`.
};

/// The same tensor, whose reads are made by `guard(read)`, which can reword their failures.
template <class Guard>
OpenTensor guarded(OpenTensor tensor, const Guard& guard) {
  tensor.read_all = [guard, read = tensor.read_all] { return guard(read); };
  if (!tensor.read_rows) return tensor;
  tensor.read_rows = [guard, read = tensor.read_rows](std::int64_t rows) {
    return guard([&] { return read(rows); });
  };
  return tensor;
}

// What a tensor file may claim. docs/limits.md states the same figures.

/// NumPy's own limit. It also bounds the nesting of JSON lists.
inline constexpr std::size_t kMaxRank = 64;
/// Limits a file that is read whole, and the total that such an archive unpacks to.
inline constexpr std::uint64_t kMaxFileBytes = std::uint64_t{64} << 30U;
inline constexpr std::size_t kMaxNpyHeaderBytes = std::size_t{64} << 10U;

/// Throws for a file that cannot be read. `open_tensor_file` puts the file's name in front.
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
