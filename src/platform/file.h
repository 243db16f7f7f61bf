#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "core/non_copyable.h"

namespace ortlane::platform {

/// Changes whenever a file is replaced or written to.
struct FileStamp {
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  std::int64_t size = 0;
  std::int64_t modified_ns = 0;
  std::int64_t changed_ns = 0;

  bool operator==(const FileStamp&) const = default;
};

/// Empty if the file does not exist. Follows links.
std::optional<FileStamp> stamp(const std::filesystem::path& file);

/// The file's content, or its first `limit` bytes. Throws `std::system_error`.
std::string read_file(const std::filesystem::path& file, std::size_t limit = SIZE_MAX);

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
  /// Only for a file from `in_memory`.
  void append(std::string_view bytes) const;

  FileStamp stamp() const;
  /// The file's permissions, owner, group and count of links.
  using Attributes = std::array<std::uint64_t, 4>;
  Attributes attributes() const;
  /// Whether any process has the file open or mapped for writing. False where the system does not
  /// tell: for another user's file, and on a network.
  bool has_writer() const;
  /// A path by which this process can open the file, even after it is renamed or deleted.
  std::filesystem::path own_path() const;
  int descriptor() const { return descriptor_; }

  /// Whether most of the file is outside the page cache.
  bool is_cold() const;
  /// Makes the file cold, for benchmarks.
  void drop_from_page_cache() const;

 private:
  explicit File(int descriptor) : descriptor_(descriptor) {}

  int descriptor_;
};

/// Whether the kernel has NVIDIA's driver for GPUDirect Storage.
bool has_nvidia_fs();

/// Writes at `offset`, or else at the file's position, through short and interrupted writes. On
/// false, `errno` says why.
bool write_all(int descriptor, std::string_view bytes, std::optional<std::uint64_t> offset = {});

/// A lock on one byte of a file, against other threads and processes. It ends with this object, or
/// with the process. Failures throw `std::system_error`.
class FileLock : NonCopyable {
 public:
  /// Creates the file if need be, and takes no lock yet.
  FileLock(const std::filesystem::path& file, std::uint64_t byte);
  ~FileLock();

  /// False while another thread or process holds the lock.
  bool try_lock();

 private:
  bool set(short type) const;

  int descriptor_;
  std::uint64_t byte_;
};

}  // namespace ortlane::platform
