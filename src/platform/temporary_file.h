#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

namespace ortlane::platform {

/// A file in the temporary folder that only this user can read, deleted with this object.
class TemporaryFile {
 public:
  /// Null if there is no room for `content`.
  static std::unique_ptr<TemporaryFile> holding(std::string_view content);

  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile();

  const std::filesystem::path& path() const { return path_; }

 private:
  explicit TemporaryFile(std::filesystem::path path) : path_(std::move(path)) {}

  std::filesystem::path path_;
};

/// The same for a folder, with all that is put in it.
class TemporaryFolder {
 public:
  /// Throws `std::system_error`.
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace ortlane::platform
