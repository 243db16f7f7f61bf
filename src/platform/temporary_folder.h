#pragma once

#include <filesystem>

namespace ortlane::platform {

/// A folder that only this user can read, deleted with this object and with all that is in it.
class TemporaryFolder {
 public:
  enum class Medium {
    any,     ///< In the temporary folder.
    memory,  ///< In /dev/shm.
  };

  /// Throws `std::system_error`.
  explicit TemporaryFolder(Medium medium = Medium::any);
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace ortlane::platform
