#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "ortlane/options.h"
#include "platform/file.h"

namespace ortlane {

/// A name for what is made from exactly these parts.
std::string cache_key(std::span<const std::string_view> parts);

/// A hash of the file's content from `offset` on. Throws `std::system_error`.
std::string checksum_of(const platform::File& file, std::uint64_t offset = 0);

/// The cache on disk. Entries are written whole and never changed, so processes share it without
/// locks. Whatever goes wrong with it is a miss.
class Cache {
 public:
  explicit Cache(const Options& options);

  /// An open entry stays readable if it is replaced or deleted.
  struct Entry {
    platform::File file;
    std::uint64_t offset = 0;  ///< Of the content.

    /// Takes a line off the front of the content, with its newline. Empty if there is no whole one.
    std::string take_line();
  };

  /// The entry, if all of it passes its checksum.
  std::optional<Entry> find(const std::string& key) const;
  /// Makes room by deleting the entries least recently used. Returns whether it was stored.
  bool store(const std::string& key, const platform::File& content) const;

  /// For an entry that takes long to make, so that one maker spares the others the work. Calls
  /// `waiting`, which may throw, while another holds it. Null if the cache cannot be written.
  std::unique_ptr<platform::FileLock> lock(const std::string& key,
                                           const std::function<void()>& waiting) const;

 private:
  std::filesystem::path path_of(const std::string& key) const;
  void make_room(std::uint64_t bytes) const;

  std::filesystem::path folder_;  ///< Empty if the cache is off.
  std::uint64_t limit_;
};

// Entries that hold several files, for libraries that keep a cache in a folder of their own.

/// Contents by name. No name has a folder in it.
using FileSet = std::map<std::string, std::string>;

/// Empty for a miss.
FileSet find_files(const Cache& cache, const std::string& key);
/// Returns whether they were stored.
bool store_files(const Cache& cache, const std::string& key, const FileSet& files);

}  // namespace ortlane
