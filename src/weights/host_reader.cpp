#include <algorithm>
#include <chrono>
#include <map>
#include <mutex>
#include <system_error>
#include <tuple>

#include "platform/process.h"
#include "weights/chunks.h"
#include "weights/read_weights.h"

namespace ortlane {
namespace {

constexpr int kMaxHostReaders = 16;
constexpr std::size_t kMaxFetchers = 8;
constexpr std::chrono::milliseconds kSweepInterval(5);

void read_pieces(const NextChunk& next) {
  std::optional<DataFile::Reader> reader;
  while (const Chunk* chunk = next()) {
    if (!reader || &reader->source() != chunk->file) reader.emplace(*chunk->file);
    for (const Piece& piece : chunk->pieces) {
      reader->read(piece.offset, piece.to, piece.bytes);
      to_host_order({piece.to, piece.bytes}, piece.dtype);
    }
  }
}

using FileRange = std::tuple<const DataFile*, std::uint64_t, std::size_t>;

FileRange range_of(const Weight& weight) {
  return {weight.file.get(), weight.offset, weight.bytes};
}

bool is_large_float32(const Weight& weight) {
  return weight.dtype == DType::float32 && weight.bytes >= (std::size_t{256} << 10U);
}

std::map<FileRange, float> read_peaks(std::span<const Weight> weights) {
  std::map<FileRange, float> peaks;
  std::mutex mutex;
  scan_weights(weights, [&](const Piece& piece, std::string_view content) {
    const float peak = abs_max_of(content);
    const std::lock_guard lock(mutex);
    float& largest = peaks[range_of(weights[piece.weight])];
    largest = std::max(largest, peak);
  });
  return peaks;
}

}  // namespace

LoadedWeights read_to_host(std::span<const Weight> weights,
                           const std::shared_ptr<MemoryBudget>& budget, const Options& options) {
  LoadedWeights loaded{{}, "plain reads"};
  std::vector<std::byte*> targets;
  for (const Weight& weight : weights) {
    const auto block = std::make_shared<Block>(budget, MemoryKind::host, weight.bytes);
    targets.push_back(block->data());
    loaded.tensors.push_back(
        {weight.name, Tensor::wrap(block->data(), weight.dtype, weight.shape, {}, block)});
  }
  read_chunks(cut_into_chunks(weights, targets), std::min(platform::core_count(), kMaxHostReaders),
              options, read_pieces);
  return loaded;
}

std::byte* LentWeights::start_of(const DataFile& file) {
  if (const auto known = mappings_.find(&file); known != mappings_.end())
    return known->second.data();
  const DataFile::Reader reader(file);
  if (reader.file() == nullptr) {
    return const_cast<std::byte*>(reinterpret_cast<const std::byte*>(file.memory().data()));
  }
  try {
    return mappings_.try_emplace(&file, *reader.file(), file.size()).first->second.data();
  } catch (const std::system_error& failure) {
    throw Error(ErrorCode::unsupported, file.name() + " cannot be mapped: " + failure.what());
  }
}

LentWeights::LentWeights(std::span<const Weight> weights, const Options& options) {
  std::vector<std::byte*> places;
  for (const Weight& weight : weights) places.push_back(start_of(*weight.file) + weight.offset);
  std::map<const DataFile*, const platform::Mapping*> cold;
  for (const auto& [file, mapping] : mappings_) {
    if (DataFile::Reader(*file).file()->is_cold()) cold[file] = &mapping;
  }
  read_chunks(cut_into_chunks(weights, places), kMaxFetchers, options, [&](const NextChunk& next) {
    while (const Chunk* chunk = next()) {
      const auto found = cold.find(chunk->file);
      if (found != cold.end()) found->second->fetch(chunk->extent.start, chunk->extent.size());
    }
  });
  for (std::size_t index = 0; index < weights.size(); ++index) {
    const Weight& weight = weights[index];
    tensors_.push_back({weight.name, Tensor::wrap(places[index], weight.dtype, weight.shape)});
  }
  if (mappings_.empty()) return;
  sweeper_ = std::async(std::launch::async, [this, finished = finished_.get_future()] {
    while (finished.wait_for(kSweepInterval) != std::future_status::ready) {
      for (const auto& [file, mapping] : mappings_) mapping.release_pages();
    }
  });
}

void LentWeights::check_all_read() const {
  for (const auto& [file, mapping] : mappings_) {
    if (mapping.has_failed()) DataFile::Reader(*file).fail("a part of it was missing");
  }
}

FindAbsMax parallel_abs_max(std::vector<Weight> weights) {
  std::erase_if(weights, std::not_fn(is_large_float32));
  return [large = std::move(weights),
          peaks = std::map<FileRange, float>()](const Weight& weight) mutable {
    if (peaks.empty() && is_large_float32(weight)) peaks = read_peaks(large);
    const auto found = peaks.find(range_of(weight));
    return found != peaks.end() ? found->second : read_abs_max(weight);
  };
}

}  // namespace ortlane
