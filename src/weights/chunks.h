#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "onnx/stored_tensor.h"
#include "ortlane/dtype.h"
#include "ortlane/options.h"

namespace ortlane {

/// Whole elements of one weight, and where they go.
struct Piece {
  std::uint64_t offset = 0;  ///< In the file.
  std::size_t bytes = 0;
  std::byte* to = nullptr;
  DType dtype = DType::undefined;
  std::size_t weight = 0;  ///< Its index among those that were cut into chunks.
};

/// What one read brings: a part of a large weight, or several small ones that lie close together.
struct Chunk {
  const DataFile* file = nullptr;
  Extent extent;
  std::vector<Piece> pieces;
};

constexpr std::size_t kChunkBytes = std::size_t{2} << 20U;

/// In the order of the files. `targets` has an address for each weight, or is empty.
std::vector<Chunk> cut_into_chunks(std::span<const Weight> weights,
                                   std::span<std::byte* const> targets);

/// Tells the caller's callback, and throws `cancelled` if it says so.
void report_progress(const Options& options, const LoadProgress& progress);

/// Gives a thread its next chunk, once it has read the one before. Null when none is left.
using NextChunk = std::function<const Chunk*()>;

/// Shares the chunks among threads, each of which calls `read` once, while the calling thread
/// reports progress. The first failure stops them all.
void read_chunks(std::span<const Chunk> chunks, std::size_t max_threads, const Options& options,
                 const std::function<void(const NextChunk&)>& read);

/// Shows each piece of the weights to `visit`, on several threads and in no order, without
/// reporting progress.
void scan_weights(std::span<const Weight> weights,
                  const std::function<void(const Piece&, std::string_view content)>& visit);

/// A hash of each weight's content.
std::vector<std::string> hash_weights(std::span<const Weight> weights);

}  // namespace ortlane
