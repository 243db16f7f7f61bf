#include "weights/peaks.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <tuple>

#include "weights/chunks.h"

namespace ortlane {
namespace {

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
