#pragma once

#include <cerrno>
#include <filesystem>
#include <string>
#include <system_error>

#include "platform/file.h"

namespace ortlane::platform {

inline std::error_code last_error() { return {errno, std::generic_category()}; }

/// Throws the error of a system call that has failed.
inline int checked(int result) {
  if (result < 0) throw std::system_error(last_error());
  return result;
}

inline int descriptor_of(const File& file) { return static_cast<int>(file.native_handle()); }

/// A path by which this process can open the file, even after it is renamed or deleted.
inline std::filesystem::path path_of(const File& file) {
  return "/proc/self/fd/" + std::to_string(file.native_handle());
}

}  // namespace ortlane::platform
