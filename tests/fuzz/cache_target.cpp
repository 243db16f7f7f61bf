#include <algorithm>
#include <fstream>

#include "cache/cache.h"
#include "core/text.h"
#include "fuzz/take_apart.h"
#include "fuzz/targets.h"
#include "platform/output_files.h"
#include "tune/candidates.h"
#include "tune/serialization.h"

namespace ortlane::fuzz {
namespace {

constexpr const char* kEntryKey = "key";

/// A cache of one entry.
class LoneEntry {
 public:
  explicit LoneEntry(std::string_view content) : cache_({.cache_dir = folder_.path()}) {
    const auto file = platform::File::in_memory();
    file.append(content);
    require(cache_.store(kEntryKey, file), "An entry can be stored.");
  }

  const Cache& cache() const { return cache_; }
  std::filesystem::path file() const {
    return *std::filesystem::directory_iterator(folder_.path());
  }

 private:
  platform::TemporaryFolder folder_;
  Cache cache_;
};

/// `flips` is as long as the file becomes, and has the bits of it that change.
bool damaged_entry(std::string_view flips) {
  const LoneEntry entry("content");
  const std::string whole = platform::read_file(entry.file());
  std::string damaged = whole;
  damaged.resize(flips.size());
  std::ranges::transform(damaged, flips, damaged.begin(), std::bit_xor<char>());
  std::ofstream(entry.file(), std::ios::binary) << damaged;
  const bool found = entry.cache().find(kEntryKey).has_value();
  require(found == (damaged == whole), "Exactly the damaged entries are misses.");
  return found;
}

// The other kinds pass the checksum, as an entry of a faulty version would.

bool file_set(std::string_view content) {
  const FileSet files = find_files(LoneEntry(content).cache(), kEntryKey);
  const std::filesystem::path folder = "/folder";
  for (const auto& file : files) {
    std::string name = file.first;
    // A path on Windows must be UTF-8, and no byte beyond ASCII separates folders.
    std::ranges::replace_if(name, [](unsigned char byte) { return byte > 127; }, '_');
    const std::filesystem::path opened = (folder / path_from_utf8(name)).c_str();
    require(opened.lexically_normal().parent_path() == folder && to_utf8(opened.filename()) == name,
            "A file stays in its folder, under its name.");
  }
  return !files.empty();
}

bool optimized_graph(std::string_view content) try {
  take_apart(content, Subgraphs::keep_weights);
  return true;
} catch (const Error& error) {
  if (!blames_the_model(error)) throw;
  return false;
}

bool tuning_record(std::string_view content) try {
  const auto stored = tune::from_cbor<tune::StoredTuning>(content);
  const std::string written = tune::to_cbor(stored);
  require(written == tune::to_cbor(tune::from_cbor<tune::StoredTuning>(written)),
          "A stored tuning reads as it was written.");
  tune::with_settings({}, stored.report.settings);
  return true;
} catch (const Error&) {  // A load goes on without the settings.
  return false;
}

}  // namespace

bool cache(std::string_view bytes) {
  constexpr std::array kKinds{damaged_entry, file_set, optimized_graph, tuning_record};
  if (bytes.empty()) return false;
  return kKinds[static_cast<unsigned char>(bytes[0]) % kKinds.size()](bytes.substr(1));
}

}  // namespace ortlane::fuzz
