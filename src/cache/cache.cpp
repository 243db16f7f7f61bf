#include "cache/cache.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>
#include <vector>

#include "core/text.h"
#include "platform/folders.h"
#include "platform/output_files.h"
#include "platform/process.h"

namespace ortlane {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

// An entry is one line, "ortlane-cache VERSION KEY CHECKSUM", and then its content.
constexpr int kFormatVersion = 1;
constexpr std::string_view kExtension = ".ortlane-cache";

class Hash {
 public:
  Hash() { XXH3_128bits_reset(&state_); }
  void add(std::string_view bytes) { XXH3_128bits_update(&state_, bytes.data(), bytes.size()); }
  std::string hex() const {
    const XXH128_hash_t digest = XXH3_128bits_digest(&state_);
    return format("{:016x}{:016x}", digest.high64, digest.low64);
  }

 private:
  XXH3_state_t state_{};
};

template <class Take>
void for_each_block(const platform::File& file, std::uint64_t offset, const Take& take) {
  std::string block(std::size_t{256} << 10U, '\0');
  while (const std::size_t got = file.read(offset, block.data(), block.size())) {
    take(std::string_view(block).substr(0, got));
    offset += got;
  }
}

std::string first_line(const std::string& key, const std::string& checksum) {
  return format("ortlane-cache {} {} {}\n", kFormatVersion, key, checksum);
}

fs::path default_folder() {
  if (const auto chosen = platform::environment("ORTLANE_CACHE_DIR"))
    return path_from_utf8(*chosen);
  const fs::path caches = platform::user_cache_folder();
  return caches.empty() ? caches : caches / "ortlane";
}

// After this line come, for each file, its size, a space, its name, a newline and its content.
constexpr std::string_view kFileSetHeading = "files 1\n";

}  // namespace

std::string checksum_of(const platform::File& file, std::uint64_t offset) {
  Hash hash;
  for_each_block(file, offset, [&](std::string_view block) { hash.add(block); });
  return hash.hex();
}

std::string cache_key(std::span<const std::string_view> parts) {
  Hash hash;
  for (const auto part : parts) {
    hash.add(format("{}:", part.size()));
    hash.add(part);
  }
  return hash.hex();
}

Cache::Cache(const Options& options) : limit_(options.cache_limit) {
  if (limit_ > 0) folder_ = options.cache_dir.empty() ? default_folder() : options.cache_dir;
}

fs::path Cache::path_of(const std::string& key) const {
  return folder_ / path_from_utf8(format("{}{}", key, kExtension));
}

std::optional<Cache::Entry> Cache::find(const std::string& key) const try {
  if (folder_.empty()) return std::nullopt;
  auto file = platform::File::open(path_of(key));
  std::string line = first_line(key, Hash().hex());
  line.resize(file.read(0, line.data(), line.size()));
  if (line != first_line(key, checksum_of(file, line.size()))) return std::nullopt;
  std::error_code ignored;
  fs::last_write_time(path_of(key), fs::file_time_type::clock::now(), ignored);
  return Entry{std::move(file), line.size()};
} catch (const std::system_error&) {
  return std::nullopt;
}

bool Cache::store(const std::string& key, const platform::File& content) const try {
  if (folder_.empty()) return false;
  const std::string line = first_line(key, checksum_of(content));
  const std::uint64_t bytes = line.size() + content.stamp().size;
  if (bytes > limit_) return false;
  // Entries hold weights, which may be as private as their model.
  platform::create_private_folder(folder_);
  make_room(bytes);
  platform::AtomicFile entry(path_of(key));
  entry.write(line);
  for_each_block(content, 0, [&](std::string_view block) { entry.write(block); });
  entry.commit();
  return true;
} catch (const std::runtime_error&) {
  return false;
}

std::unique_ptr<platform::FileLock> Cache::lock(const std::string& key,
                                                const std::function<void()>& waiting) const try {
  if (folder_.empty()) return nullptr;
  platform::create_private_folder(folder_);
  // A byte for each key, in one empty file: a file for each could never be deleted safely.
  auto lock = std::make_unique<platform::FileLock>(folder_ / "locks",
                                                   XXH3_64bits(key.data(), key.size()) >> 33U);
  while (!lock->try_lock()) {
    waiting();
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  return lock;
} catch (const std::system_error&) {
  return nullptr;
}

std::string Cache::Entry::take_line() {
  constexpr std::size_t kBlockBytes = 4096;
  std::string line;
  while (!line.ends_with('\n')) {
    const std::string block = file.read_from(offset + line.size(), kBlockBytes);
    if (block.empty()) return {};
    line.append(block, 0, std::min(block.find('\n'), block.size() - 1) + 1);
  }
  offset += line.size();
  return line;
}

void Cache::make_room(std::uint64_t bytes) const {
  struct Stored {
    fs::file_time_type used;
    std::uint64_t bytes;
    fs::path path;
  };
  std::vector<Stored> entries;
  std::error_code error;  // Another process may be deleting the same files.
  for (const auto& file : fs::directory_iterator(folder_)) {
    const Stored stored{file.last_write_time(error), file.file_size(error), file.path()};
    const std::string name = to_utf8(stored.path.filename());
    const bool abandoned = name.starts_with(".ortlane-") && name.ends_with(".tmp") &&
                           fs::file_time_type::clock::now() - stored.used > std::chrono::days(1);
    if (!error && name.ends_with(kExtension)) entries.push_back(stored);
    if (!error && abandoned) fs::remove(stored.path, error);
  }
  std::ranges::sort(entries, std::greater{}, &Stored::used);
  for (const Stored& entry : entries) {
    bytes += entry.bytes;
    if (bytes > limit_) fs::remove(entry.path, error);
  }
}

FileSet find_files(const Cache& cache, const std::string& key) try {
  auto entry = cache.find(key);
  if (!entry || entry->take_line() != kFileSetHeading) return {};
  FileSet files;
  while (std::cmp_less(entry->offset, entry->file.stamp().size)) {
    const std::string line = entry->take_line();
    std::string_view rest = line;
    const auto size = take_number<std::size_t>(rest);
    if (!size || rest.size() <= 2) return {};
    const std::string name(rest.substr(1, rest.size() - 2));
    // The name must not lead out of a folder, on any system.
    if (name[0] == '.' || name.find_first_of("/\\:\0"sv) != std::string::npos) return {};
    files[name] = entry->file.read_from(entry->offset, *size);
    if (files[name].size() != size) return {};
    entry->offset += *size;
  }
  return files;
} catch (const std::system_error&) {
  return {};
}

bool store_files(const Cache& cache, const std::string& key, const FileSet& files) try {
  const auto whole = platform::File::in_memory();
  whole.append(kFileSetHeading);
  for (const auto& [name, content] : files) {
    whole.append(format("{} {}\n", content.size(), name));
    whole.append(content);
  }
  return cache.store(key, whole);
} catch (const std::system_error&) {
  return false;
}

}  // namespace ortlane
