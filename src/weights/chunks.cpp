#include "weights/chunks.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>
#include <numeric>

#include "ortlane/error.h"

namespace ortlane {
namespace {

// Reading across a gap of this size costs less than another read.
constexpr std::uint64_t kMaxGapBytes = std::uint64_t{64} << 10U;
// Less than this does not pay for a thread and its buffers.
constexpr std::size_t kBytesForAThread = std::size_t{24} << 20U;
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
                        targets[index] + done, weight.dtype};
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
  if (options.progress && !options.progress(progress)) {
    throw Error(ErrorCode::cancelled, "The load was cancelled.");
  }
}

void read_chunks(std::span<const Chunk> chunks, std::size_t max_threads, const Options& options,
                 const std::function<std::unique_ptr<ChunkReader>()>& make_reader) {
  std::uint64_t total = 0;
  for (const Chunk& chunk : chunks) total += payload(chunk);
  report_progress(options, {"reading", 0, total});

  std::atomic<std::size_t> next = 0;
  std::atomic<std::uint64_t> done = 0;
  const auto stop = [&] { next = chunks.size(); };
  const auto work = [&] {
    try {
      const auto reader = make_reader();
      for (std::size_t index = next++; index < chunks.size(); index = next++) {
        reader->read(chunks[index]);
        done += payload(chunks[index]);
      }
      reader->finish();
    } catch (...) {
      stop();
      throw;
    }
  };
  std::vector<std::future<void>> threads;  // Each waits for its thread when it is destroyed.
  try {
    while (threads.size() < std::min(max_threads, total / kBytesForAThread + 1)) {
      threads.push_back(std::async(std::launch::async, work));
    }
    for (auto& thread : threads) {
      while (thread.wait_for(kProgressInterval) != std::future_status::ready) {
        report_progress(options, {"reading", done, total});
      }
      thread.get();
    }
  } catch (...) {
    stop();
    throw;
  }
  report_progress(options, {"reading", total, total});
}

}  // namespace ortlane
