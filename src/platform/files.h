#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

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

}  // namespace ortlane::platform
