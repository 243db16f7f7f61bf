#pragma once

#include <cstdint>
#include <filesystem>

namespace ortlane::platform {

/// A lock on one byte of a file, against other threads and processes. It ends with this object, or
/// with the process. Failures throw `std::system_error`.
class FileLock {
 public:
  /// Creates the file if need be, and takes no lock yet.
  FileLock(const std::filesystem::path& file, std::uint64_t byte);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

  /// False while another holds it.
  bool try_lock();

 private:
  bool set(short type) const;

  int descriptor_;
  std::uint64_t byte_;
};

}  // namespace ortlane::platform
