#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "ortlane/tensor.h"

namespace ortlane::io {

/// A tensor of a file, whose elements may still be unread. Use only one of the two functions.
struct OpenTensor {
  std::string name;  ///< Empty when the file gives none.
  Shape shape;
  std::function<Tensor()> read_all;  ///< Once.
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

}  // namespace ortlane::io
