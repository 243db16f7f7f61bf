#pragma once

// Files that stay whole if a write fails, and folders that are deleted after use.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>
#include <system_error>

#include "core/non_copyable.h"
#include "platform/file.h"

namespace ortlane::platform {

/// A file that appears whole or not at all. Until `commit`, whatever is at the path is untouched.
/// Where the file system allows, a kill leaves no temporary file behind.
class AtomicFile : NonCopyable {
 public:
  /// Throws if `path` cannot be written. A symbolic link is followed, and stays a link.
  explicit AtomicFile(std::filesystem::path path);
  ~AtomicFile();

  /// Appends to what earlier calls of `write` wrote.
  void write(std::string_view bytes);
  void write_at(std::uint64_t offset, std::string_view bytes);
  void read_at(std::uint64_t offset, char* to, std::size_t bytes) const;
  /// Claims the disk space now, where the file system can, so that a lack of it shows early.
  void reserve(std::uint64_t offset, std::uint64_t bytes);
  /// Puts the file in place, with the permissions of the one that it replaces.
  void commit();

 private:
  /// Beside the target, because a rename is atomic only within one file system.
  static std::filesystem::path temporary_beside(const std::filesystem::path& target);
  [[noreturn]] void refuse(std::error_code error) const;
  [[noreturn]] void refuse_irregular() const;

  std::filesystem::path path_;
  std::filesystem::path target_;
  std::filesystem::path temporary_;
  bool has_name_ = false;  ///< Whether a file at `temporary_` is left to delete.
  std::optional<File> file_;
  std::uint64_t written_ = 0;
};

/// A file that is written in parts, with a closing text after the latest part, so that it is valid
/// even if the process is killed. Failures throw `std::system_error`.
class GrowingFile : NonCopyable {
 public:
  /// Creates or empties the file. `ending` is the closing text, and must outlive this object.
  GrowingFile(const std::filesystem::path& path, std::string_view ending);

  /// If it fails, as on a full disk, the file is put back as it was.
  void append(std::string_view part);

 private:
  std::string_view ending_;
  File file_;
  std::size_t size_ = 0;  ///< Without the ending.
};

/// Creates a folder that only this user can read, and those above it. One that exists stays as it
/// is. Throws `std::system_error`.
void create_private_folder(const std::filesystem::path& folder);

/// A folder that only this user can read, deleted with this object and with all that is in it.
class TemporaryFolder : NonCopyable {
 public:
  enum class Medium {
    any,     ///< In the temporary folder.
    memory,  ///< In /dev/shm. Windows has no such place.
  };

  /// Throws `std::system_error`.
  explicit TemporaryFolder(Medium medium = Medium::any);
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace ortlane::platform
