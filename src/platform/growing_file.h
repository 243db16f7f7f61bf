#pragma once

#include <cstddef>
#include <filesystem>
#include <string_view>

namespace ortlane::platform {

/// A file that is written in parts, and has its ending after each. So it is whole even if the
/// process is killed. Failures throw `std::system_error`.
class GrowingFile {
 public:
  /// Creates or empties the file. `ending` is a literal.
  GrowingFile(const std::filesystem::path& path, std::string_view ending);
  GrowingFile(const GrowingFile&) = delete;
  GrowingFile& operator=(const GrowingFile&) = delete;
  ~GrowingFile();

  /// If it fails, as on a full disk, the file is put back as it was.
  void append(std::string_view part);

 private:
  std::string_view ending_;
  int descriptor_;
  std::size_t size_ = 0;  ///< Without the ending.
};

}  // namespace ortlane::platform
