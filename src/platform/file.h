#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>
#include <utility>

#include "platform/files.h"

namespace ortlane::platform {

/// An open file that any thread may read at any offset. Failures throw `std::system_error`.
class File {
 public:
  /// Offsets, sizes and addresses of direct reads are multiples of this.
  static constexpr std::size_t kDirectAlignment = 4096;

  /// Only a regular file: opening a pipe or a device could block, or never end.
  static File open(const std::filesystem::path& path);
  /// An empty file without a name, in memory.
  static File in_memory();

  File(File&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  File& operator=(File&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~File();

  /// The same file, read past the page cache. Empty if its file system does not allow that.
  std::optional<File> reopen_direct() const;
  /// Returns how many bytes there were: fewer than asked only at the end of the file.
  std::size_t read(std::uint64_t offset, void* to, std::size_t bytes) const;
  /// For a file in memory.
  void append(std::string_view bytes) const;

  FileStamp stamp() const;
  /// Its permissions, owner, group and count of links.
  using Attributes = std::array<std::uint64_t, 4>;
  Attributes attributes() const;
  /// Whether any process has the file open or mapped for writing. False where the system does not
  /// tell: for another user's file, and on a network.
  bool has_writer() const;
  /// A name by which this process can open the file, whatever has become of its own.
  std::filesystem::path own_path() const;
  int descriptor() const { return descriptor_; }

  /// Whether most of the file is outside the page cache.
  bool is_cold() const;
  /// Makes it so, for benchmarks.
  void drop_from_page_cache() const;

 private:
  explicit File(int descriptor) : descriptor_(descriptor) {}

  int descriptor_;
};

/// Whether the kernel has NVIDIA's driver for GPUDirect Storage.
bool has_nvidia_fs();

}  // namespace ortlane::platform
