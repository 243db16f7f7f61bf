#include "tune/cache_entry.h"

#include <algorithm>

#include "core/text.h"
#include "device/cuda/cuda_device.h"
#include "onnx/file_kinds.h"
#include "ortlane/runtime.h"
#include "platform/library.h"
#include "platform/process.h"
#include "runtime/cuda_libraries.h"
#include "runtime/loader.h"
#include "tune/candidates.h"
#include "tune/serialization.h"
#include "weights/sources.h"

namespace ortlane::tune {
namespace {

/// The model's own file, then those of its external data.
std::vector<std::shared_ptr<const DataFile>> all_files(const ModelSource& source) {
  try {
    if (!is_ort_format(source.start(8))) return parse_model(source).files;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): ONNX Runtime may still load it
  }
  return {source.files().model()};
}

/// Hashes the first `block_bytes` of every `stride` bytes.
std::string hash_of(const DataFile& file, std::uint64_t block_bytes, std::uint64_t stride) {
  const DataFile::Reader reader(file);
  std::string hash = std::to_string(file.size());
  std::string block;
  for (std::uint64_t offset = 0; offset < file.size(); offset += stride) {
    block.resize(std::min(block_bytes, file.size() - offset));
    reader.read(offset, block.data(), block.size());
    hash = cache_key({{hash, block}});
  }
  return hash;
}

std::string whole_hash(const DataFile& file) {
  constexpr std::uint64_t kBlockBytes = 1U << 20U;
  return hash_of(file, kBlockBytes, kBlockBytes);
}

std::string stamp_of(const DataFile& file) {
  const auto [device, inode, size, modified_ns, changed_ns] = file.stamp();
  return format("{} {} {} {} {}", device, inode, size, modified_ns, changed_ns);
}

/// Every load pays for this, so it reads 32 KiB at most.
std::string sampled_hash(const DataFile& file) {
  constexpr std::uint64_t kBlockBytes = 4096;
  constexpr std::uint64_t kBlocks = 8;
  return hash_of(file, kBlockBytes, std::max(kBlockBytes, file.size() / kBlocks + 1));
}

/// Settings that choose kernels were checked only with the tuned weights, so the weights must be
/// hashed again. The other settings give right answers with any weights.
bool chooses_kernels(const Settings& settings) {
  return std::ranges::any_of(settings, [](const auto& setting) {
    return setting.first == "rewrites" || setting.first == "provider_options";
  });
}

/// Asking cuDNN for its version aborts the process if one of its libraries is missing.
std::string cudnn_identity() {
  const auto library = platform::Library::loaded(cudnn_name());
  const auto stamp = library ? platform::stamp(library->path()) : std::nullopt;
  return stamp ? format("{} {}", stamp->size, stamp->modified_ns) : "";
}

std::string describe_machine(const Provider& provider) {
  Report facts;
  provider.describe(facts);
  const std::string software = format("{} {} {} {} {}", version(), runtime_info().version,
                                      facts.provider, facts.device_name, provider.toolchain());
  const Device* device = provider.device();
  if (device == nullptr) {
    return format("{} {} {}", software, platform::core_count(), platform::processor_kind());
  }
  if (!runtime_info().has_cuda) return format("{} {}", software, device->name());
  return format("{} {} {} {}", software, device->name(), cuda::driver_version(), cudnn_identity());
}

/// The options that affect which settings are fastest. They include every option that tuning can
/// set, so an entry never overrides a value that the user gave.
Options cache_key_options(const Options& options) {
  Options kept = without_usage_options(options);
  const Options usual;
  const auto reset = [&](auto... fields) { ((kept.*fields = usual.*fields), ...); };
  reset(&Options::device, &Options::provider, &Options::base_dir, &Options::map_weights,
        &Options::direct_storage, &Options::cache_dir, &Options::cache_limit);
  if (kept.graphs != Graphs::off) reset(&Options::graphs);
  return kept;
}

}  // namespace

TuningCacheEntry::TuningCacheEntry(const ModelSource& source, const Provider& provider,
                                   const Options& options)
    : source_(source),
      cache_(options),
      key_(cache_key({{"tuning", sampled_hash(*source.files().model()), describe_machine(provider),
                       to_cbor(cache_key_options(options))}})) {}

std::optional<TuningReport> TuningCacheEntry::read() const try {
  const auto entry = cache_.find(key_);
  if (!entry) return std::nullopt;
  const auto stored = from_cbor<StoredTuning>(entry->file.read_from(entry->offset));
  // A write through a mapping may leave the stamp as it was.
  const bool stamps_suffice = !chooses_kernels(stored.report.settings);
  const auto matches = [&](const auto& file, const FileFingerprint& fingerprint) {
    return (stamps_suffice && !file->path().empty() && stamp_of(*file) == fingerprint.stamp) ||
           whole_hash(*file) == fingerprint.hash;
  };
  if (!std::ranges::equal(all_files(source_), stored.files, matches)) return std::nullopt;
  return stored.report;
} catch (const std::exception&) {
  return std::nullopt;
}

bool TuningCacheEntry::write(const TuningReport& report) const try {
  StoredTuning stored{{}, report};
  for (const auto& file : all_files(source_))
    stored.files.push_back({stamp_of(*file), whole_hash(*file)});
  const auto content = platform::File::in_memory();
  content.append(to_cbor(stored));
  return cache_.store(key_, content);
} catch (const std::system_error&) {
  return false;
}

}  // namespace ortlane::tune
