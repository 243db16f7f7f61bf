#pragma once

#include <filesystem>
#include <vector>

#include "cache/cache.h"
#include "platform/temporary_folder.h"

namespace ortlane::tensorrt {

/// Where the provider finds and leaves its caches while one session opens. It writes them in place,
/// without a lock, and believes whatever has the right name, so no other session sees the folder.
class EngineFolder {
 public:
  enum class Kind { engines, timings };

  explicit EngineFolder(bool in_memory);

  const std::filesystem::path& path() const { return folder_.path(); }

  void put(const FileSet& files);
  FileSet read(Kind kind) const;
  /// Returns whether there were any.
  bool remove(Kind kind);
  /// Whether the provider has written any, even with the content that it had.
  bool was_written(Kind kind) const;

 private:
  std::vector<std::filesystem::path> list(Kind kind) const;

  bool in_memory_;
  platform::TemporaryFolder folder_;
};

}  // namespace ortlane::tensorrt
