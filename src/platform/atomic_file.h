#pragma once

#include <filesystem>
#include <string_view>

namespace ortlane::platform {

/// A file that appears whole or not at all. Until `commit`, whatever is at the path is untouched.
class AtomicFile {
 public:
  /// Throws if `path` cannot be written. A symbolic link is followed, and stays a link.
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes);
  /// Puts the file in place, with the permissions of the one that it replaces.
  void commit();

 private:
  [[noreturn]] void refuse(int error) const;

  std::filesystem::path path_;
  std::filesystem::path target_;
  std::filesystem::path draft_;
  int descriptor_ = -1;
};

}  // namespace ortlane::platform
