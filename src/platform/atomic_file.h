#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace ortlane::platform {

/// A file that appears whole or not at all. Until `commit`, whatever is at the path is untouched.
/// Where the file system allows, the draft has no name, so that even a kill leaves nothing behind.
class AtomicFile {
 public:
  /// Throws if `path` cannot be written. A symbolic link is followed, and stays a link.
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  /// After what earlier calls of this function wrote.
  void write(std::string_view bytes);
  void write_at(std::uint64_t offset, std::string_view bytes);
  void read_at(std::uint64_t offset, char* to, std::size_t bytes) const;
  /// Claims the disk space now, where the file system can, so that a lack of it shows early.
  void reserve(std::uint64_t offset, std::uint64_t bytes);
  /// Puts the file in place, with the permissions of the one that it replaces.
  void commit();

 private:
  [[noreturn]] void refuse(int error) const;

  std::filesystem::path path_;
  std::filesystem::path target_;
  std::filesystem::path draft_;
  bool has_name_ = false;  ///< Whether the file is at `draft_`.
  int descriptor_ = -1;
  std::uint64_t written_ = 0;
};

}  // namespace ortlane::platform
