#include "schedule/buckets.h"

#include <algorithm>

#include "core/text.h"

namespace ortlane {
namespace {

// Up to here a batch costs about the same at any size, so doubling wastes little.
constexpr std::int64_t kLaunchBoundRows = 4;

/// 1, 2, 4, 6, 8, 12, 16, 24, 32 and so on: at most a third of a batch is padding.
std::vector<std::int64_t> default_sizes(std::int64_t max_batch) {
  std::vector<std::int64_t> sizes;
  for (std::int64_t size = 1; size < max_batch; size *= 2) {
    sizes.push_back(size);
    if (size >= kLaunchBoundRows && size + size / 2 < max_batch) sizes.push_back(size + size / 2);
  }
  return sizes;
}

}  // namespace

Buckets::Buckets(const Options& options, std::int64_t fixed_rows, bool on_gpu)
    : sizes_(options.buckets), largest_(options.max_batch) {
  if (fixed_rows > 0) {
    if (std::ranges::any_of(sizes_, [&](std::int64_t size) { return size != fixed_rows; })) {
      fail(ErrorCode::invalid_argument,
           "buckets cannot be {}: the model takes only batches of {}. Leave buckets out.",
           describe(sizes_), fixed_rows);
    }
    sizes_ = {fixed_rows};
    largest_ = std::min(largest_, fixed_rows);
    return;
  }
  if (sizes_.empty() && !on_gpu) return;
  if (sizes_.empty()) sizes_ = default_sizes(largest_);
  sizes_.push_back(largest_);
  std::ranges::sort(sizes_);
  sizes_.erase(std::ranges::unique(sizes_).begin(), sizes_.end());
}

std::int64_t Buckets::largest_within(std::int64_t rows) const {
  if (sizes_.empty() || rows >= largest_) return std::min(rows, largest_);
  const auto above = std::ranges::upper_bound(sizes_, rows);
  return above == sizes_.begin() ? 0 : *std::prev(above);
}

std::int64_t Buckets::size_for(std::int64_t rows) const {
  return sizes_.empty() ? rows : *std::ranges::lower_bound(sizes_, rows);
}

}  // namespace ortlane
