#pragma once

#include <cstddef>
#include <cstdint>

#include "platform/file.h"

namespace ortlane::platform {

/// A read-only mapping of a whole file. Touching it after the file has shrunk kills the process.
class Mapping {
 public:
  /// Throws `std::system_error`.
  Mapping(const File& file, std::size_t bytes);
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  std::byte* data() const { return data_; }
  /// Brings a range into the page cache and waits, without counting it as this process's memory.
  void fetch(std::uint64_t offset, std::size_t bytes) const;
  /// Stops counting the pages touched so far. They come back when read again.
  void let_go() const;

 private:
  std::byte* data_;
  std::size_t bytes_;
};

}  // namespace ortlane::platform
