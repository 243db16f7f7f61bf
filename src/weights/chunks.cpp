#include "weights/chunks.h"

#include <atomic>
#include <chrono>
#include <map>
#include <mutex>
#include <numeric>

#include "cache/cache.h"
#include "core/request.h"
#include "ortlane/error.h"
#include "platform/lifetime.h"
#include "platform/process.h"
#include "threads/worker_pool.h"

namespace ortlane {
namespace {

// Reading across a gap of this size costs less than another read.
constexpr std::uint64_t kMaxGapBytes = std::uint64_t{64} << 10U;
// Less than this does not pay for a thread and its buffers.
constexpr std::size_t kBytesForAThread = std::size_t{24} << 20U;
constexpr int kMaxScanners = 16;
constexpr std::chrono::milliseconds kProgressInterval(50);

std::size_t payload(const Chunk& chunk) {
  std::size_t bytes = 0;
  for (const Piece& piece : chunk.pieces) bytes += piece.bytes;
  return bytes;
}

}  // namespace

std::vector<Chunk> cut_into_chunks(std::span<const Weight> weights,
                                   std::span<std::byte* const> targets) {
  std::vector<std::size_t> order(weights.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t index) {
    return std::pair(weights[index].file.get(), weights[index].offset);
  });
  std::vector<Chunk> chunks;
  for (const std::size_t index : order) {
    const Weight& weight = weights[index];
    for (std::size_t done = 0; done < weight.bytes; done += kChunkBytes) {
      const Piece piece{weight.offset + done, std::min(kChunkBytes, weight.bytes - done),
                        targets.empty() ? nullptr : targets[index] + done, weight.dtype, index};
      // Weights that share a range of the file get a chunk each.
      const bool joins = !chunks.empty() && chunks.back().file == weight.file.get() &&
                         piece.offset - chunks.back().extent.end <= kMaxGapBytes &&
                         piece.offset + piece.bytes - chunks.back().extent.start <= kChunkBytes;
      if (!joins) chunks.push_back({weight.file.get(), {piece.offset, piece.offset}, {}});
      chunks.back().extent.end = piece.offset + piece.bytes;
      chunks.back().pieces.push_back(piece);
    }
  }
  return chunks;
}

void report_progress(const Options& options, const LoadProgress& progress) {
  const platform::ForkGuard::Pause may_fork;
  if (options.progress && !options.progress(progress)) {
    throw Error(ErrorCode::cancelled, "The load was cancelled.");
  }
}

void read_chunks(std::span<const Chunk> chunks, std::size_t max_threads, const Options& options,
                 const std::function<void(const NextChunk&)>& read) {
  std::uint64_t total = 0;
  for (const Chunk& chunk : chunks) total += payload(chunk);
  report_progress(options, {"reading", 0, total});

  std::atomic<std::size_t> next = 0;
  std::atomic<std::uint64_t> done = 0;
  auto next_report = Clock::now() + kProgressInterval;
  parallel_for(std::min(max_threads, total / kBytesForAThread + 1), [&](std::size_t thread) {
    const Chunk* current = nullptr;
    try {
      read([&] {
        if (current != nullptr) done += payload(*current);
        // The callback belongs to the thread that loads the model.
        if (current != nullptr && thread == 0 && Clock::now() >= next_report) {
          report_progress(options, {"reading", done, total});
          next_report = Clock::now() + kProgressInterval;
        }
        const std::size_t index = next++;
        return current = index < chunks.size() ? &chunks[index] : nullptr;
      });
    } catch (...) {
      next = chunks.size();
      throw;
    }
  });
  report_progress(options, {"reading", total, total});
}

void scan_weights(std::span<const Weight> weights,
                  const std::function<void(const Piece&, std::string_view)>& visit) {
  if (weights.empty()) return;
  const auto scan = [&](const NextChunk& next) {
    std::optional<DataFile::Reader> reader;
    std::string buffer;
    while (const Chunk* chunk = next()) {
      if (!reader || &reader->source() != chunk->file) reader.emplace(*chunk->file);
      buffer.resize(chunk->extent.size());
      reader->read(chunk->extent.start, buffer.data(), buffer.size());
      for (const Piece& piece : chunk->pieces) {
        visit(piece,
              std::string_view(buffer).substr(piece.offset - chunk->extent.start, piece.bytes));
      }
    }
  };
  read_chunks(cut_into_chunks(weights, {}), std::min(platform::core_count(), kMaxScanners), {},
              scan);
}

std::vector<std::string> hash_weights(std::span<const Weight> weights) {
  std::map<std::pair<std::size_t, std::uint64_t>, std::string> pieces;
  std::mutex mutex;
  scan_weights(weights, [&](const Piece& piece, std::string_view content) {
    std::string hash = cache_key({{content}});
    const std::lock_guard lock(mutex);
    pieces[{piece.weight, piece.offset}] = std::move(hash);
  });
  std::vector<std::string> hashes(weights.size());
  for (const auto& [place, hash] : pieces) {
    hashes[place.first] = cache_key({{hashes[place.first], hash}});
  }
  return hashes;
}

}  // namespace ortlane
