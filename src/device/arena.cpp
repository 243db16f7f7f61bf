#include "device/arena.h"

#include <algorithm>

namespace ortlane {
namespace {

constexpr std::size_t kMinSlab = std::size_t{2} << 20U;     // The driver's own granularity.
constexpr std::size_t kSmallSlab = std::size_t{64} << 10U;  // It packs these together.
constexpr std::size_t kMaxSpare = std::size_t{64} << 20U;

}  // namespace

Arena::Lease::Lease(std::shared_ptr<Arena> arena, std::size_t bytes)
    : arena_(std::move(arena)), data_(arena_->allocate(bytes)) {}

std::shared_ptr<const Block> Arena::Lease::slab() const {
  const std::lock_guard lock(arena_->mutex_);
  return arena_->slabs_.at(arena_->ranges_.at(data_).slab);
}

/// Host memory becomes results, and a small one that is held must not keep a large slab from
/// `trim`.
std::size_t Arena::largest_slab_for(std::size_t bytes) const {
  return kind_ == MemoryKind::host ? std::max(kMinSlab, 16 * std::min(bytes, SIZE_MAX / 16))
                                   : SIZE_MAX;
}

Arena::FreeRanges::iterator Arena::best_fit(std::size_t bytes) {
  const std::size_t largest = largest_slab_for(bytes);
  auto fit = free_.lower_bound({bytes, nullptr});
  while (fit != free_.end() && ranges_.at(fit->second).slab_bytes > largest) ++fit;
  return fit;
}

void Arena::grow(std::size_t bytes) {
  const std::size_t rounded = growth_ == Growth::roomy ? size_class(bytes) : bytes;
  const std::size_t spare =
      std::max(rounded, std::min({size_ / 4, kMaxSpare, largest_slab_for(bytes) / 2}));
  const bool small = growth_ == Growth::tight && spare < kMinSlab / 2;
  const std::size_t wanted = round_up(spare, small ? kSmallSlab : kMinSlab);
  // Small results cannot use a large host slab's spare room, so it must leave them some.
  const std::size_t limit = kind_ == MemoryKind::host ? budget_->limit() : 0;
  const bool crowds = limit > 0 && budget_->held(MemoryKind::host) + wanted + kMinSlab > limit;
  std::shared_ptr<const Block> slab;
  try {
    slab = std::make_shared<Block>(budget_, kind_, crowds ? bytes : wanted);
  } catch (const AllocationError&) {
    slab = std::make_shared<Block>(budget_, kind_, bytes);
  }
  ranges_[slab->data()] = {.bytes = slab->size(), .slab = slab->data(), .slab_bytes = slab->size()};
  free_.emplace(slab->size(), slab->data());
  size_ += slab->size();
  slabs_[slab->data()] = slab;
}

std::byte* Arena::allocate(std::size_t bytes) {
  // The first bound stops a size near the type's limit from wrapping round.
  bytes = round_up(std::clamp(bytes, std::size_t{1}, std::size_t{1} << 60U));
  const std::lock_guard lock(mutex_);
  auto fit = best_fit(bytes);
  if (fit == free_.end()) {
    grow(bytes);
    fit = best_fit(bytes);
  }
  auto entry = free_.extract(fit);
  const auto [available, start] = entry.value();
  const auto range = ranges_.find(start);
  range->second.bytes = bytes;
  range->second.free = false;
  if (available > bytes) {
    ranges_.emplace_hint(std::next(range), start + bytes,
                         Range{.bytes = available - bytes,
                               .slab = range->second.slab,
                               .slab_bytes = range->second.slab_bytes});
    entry.value() = {available - bytes, start + bytes};
    free_.insert(std::move(entry));
  }
  return start;
}

void Arena::release(std::byte* start) noexcept {
  const std::lock_guard lock(mutex_);
  auto range = ranges_.find(start);
  const auto joinable = [&](auto other) {
    return other->second.free && other->second.slab == range->second.slab;
  };
  if (const auto next = std::next(range); next != ranges_.end() && joinable(next)) {
    free_.erase({next->second.bytes, next->first});
    range->second.bytes += next->second.bytes;
    ranges_.erase(next);
  }
  if (range != ranges_.begin() && joinable(std::prev(range))) {
    const auto previous = std::prev(range);
    free_.erase({previous->second.bytes, previous->first});
    previous->second.bytes += range->second.bytes;
    ranges_.erase(range);
    range = previous;
  }
  range->second.free = true;
  free_.emplace(range->second.bytes, range->first);
  if (closed_) trim_locked();
}

void Arena::trim_locked() {
  std::erase_if(slabs_, [&](const auto& entry) {
    const auto& [start, slab] = entry;
    if (slab.use_count() > 1 || free_.erase({slab->size(), start}) == 0) return false;
    ranges_.erase(start);
    size_ -= slab->size();
    return true;
  });
}

void Arena::trim() {
  const std::lock_guard lock(mutex_);
  trim_locked();
}

void Arena::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  trim_locked();
}

std::size_t Arena::size() const {
  const std::lock_guard lock(mutex_);
  return size_;
}

}  // namespace ortlane
