#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "core/non_copyable.h"
#include "platform/system.h"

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

/// The absolute path, with every link resolved. MinGW's `canonical` sees neither links nor
/// junctions.
std::filesystem::path real_path(const std::filesystem::path& path, std::error_code& error);
/// The same for as much of the path as exists, followed by the rest.
std::filesystem::path weakly_real_path(const std::filesystem::path& path);

/// Whether `file` belongs to this user, to the administrator, or to the owner of `trusted`.
bool has_trusted_owner(const std::filesystem::path& file, const std::filesystem::path& trusted);

/// An open file that any thread may read at any offset. Failures throw `std::system_error`.
class File {
 public:
  /// Offsets, sizes and addresses of direct reads are multiples of this.
  static constexpr std::size_t kDirectAlignment = 4096;

  /// Only a regular file: opening a pipe or a device could block, or never end.
  static File open(const std::filesystem::path& path);
  /// Creates or empties a file, to be written.
  static File create(const std::filesystem::path& path);
  /// An empty file without a name, in memory. Only one thread may use it until it is complete.
  static File in_memory();
  /// The same, with what `write` saves to the path that it is given. That never reaches a disk.
  static File written_by(const std::function<void(const std::filesystem::path&)>& write);

  /// Takes over `handle`.
  explicit File(NativeHandle handle) : handle_(handle) {}
  File(File&& other) noexcept
      : handle_(std::exchange(other.handle_, kNoHandle)), content_(std::move(other.content_)) {}
  File& operator=(File&& other) noexcept {
    std::swap(handle_, other.handle_);
    std::swap(content_, other.content_);
    return *this;
  }
  ~File();

  /// The same file, read past the page cache. Empty if its file system does not allow that.
  std::optional<File> reopen_direct() const;
  /// Returns how many bytes there were: fewer than asked only at the end of the file.
  std::size_t read(std::uint64_t offset, void* to, std::size_t bytes) const;
  /// The content from `offset` on, or its first `limit` bytes.
  std::string read_from(std::uint64_t offset, std::size_t limit = SIZE_MAX) const;
  /// These three are not for a file from `open`.
  void write(std::uint64_t offset, std::string_view bytes) const;
  void append(std::string_view bytes) const;
  void resize(std::uint64_t bytes) const;

  FileStamp stamp() const;
  /// The file's permissions, owner, group and count of links.
  using Attributes = std::array<std::uint64_t, 4>;
  Attributes attributes() const;
  /// Whether any process has the file open or mapped for writing. False where the system does not
  /// tell: for another user's file, and on a network.
  bool has_writer() const;
  NativeHandle native_handle() const { return handle_; }

  /// Whether most of the file is outside the page cache. False on Windows, which does not tell.
  bool is_cold() const;
  /// Makes the file cold, for benchmarks.
  void drop_from_page_cache() const;

 private:
  friend class Mapping;

  NativeHandle handle_;
  std::unique_ptr<std::string> content_;  ///< In place of a handle, for `in_memory` on Windows.
};

/// Whether the kernel has NVIDIA's driver for GPUDirect Storage.
bool has_nvidia_fs();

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
  File file_;
  std::uint64_t byte_;
};

}  // namespace ortlane::platform
