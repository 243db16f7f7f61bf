#include "device/memory_scope.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <unordered_map>

#include "platform/lifetime.h"

namespace ortlane {
namespace {

constexpr std::size_t kMaxRecent = 32;
constexpr std::size_t kMaxRecentBytes = std::size_t{128} << 10U;

thread_local MemoryScope* current_scope = nullptr;

/// Owners of the live allocations, by address. There are several so that threads rarely meet.
struct alignas(64) Shard {
  std::mutex mutex;
  std::unordered_map<void*, std::shared_ptr<const void>> owners;
};

struct Shards {
  std::array<Shard, 64> all;
  platform::Origin origin;
};

Shard& shard_of(const void* memory) {
  static std::atomic<Shards*> current = new Shards;  // Never destroyed: results outlive main.
  Shards* shards = current.load(std::memory_order_acquire);
  // A thread of the parent may have held a lock. What a child inherits stays allocated.
  if (shards->origin.forked()) {
    auto fresh = std::make_unique<Shards>();
    if (current.compare_exchange_strong(shards, fresh.get())) shards = fresh.release();
  }
  return shards->all[(reinterpret_cast<std::uintptr_t>(memory) * 0x9e3779b97f4a7c15U) >> 58U];
}

void* remember(void* memory, std::shared_ptr<const void> owner) {
  Shard& shard = shard_of(memory);
  const std::lock_guard lock(shard.mutex);
  shard.owners.emplace(memory, std::move(owner));
  return memory;
}

void forget(void* memory) noexcept {
  Shard& shard = shard_of(memory);
  std::unique_lock lock(shard.mutex);
  const auto owner = shard.owners.extract(memory);
  lock.unlock();
}

const std::shared_ptr<Arena>& arena_for(const Scratch& scratch, MemoryKind space) {
  if (space == MemoryKind::device) return scratch.device;
  return space == MemoryKind::pinned ? scratch.pinned : scratch.host;
}

}  // namespace

void CapturedMemory::keep_addresses(const Arena::Lease& lease, std::size_t bytes) {
  slabs_.insert(lease.slab());
  largest_bytes_ = std::max(largest_bytes_, bytes);
}

void CapturedMemory::keep_content(ByteRange range, std::shared_ptr<const void> owner) {
  contents_.emplace_back(range, std::move(owner));
}

bool CapturedMemory::holds_content(ByteRange range) const {
  return std::ranges::any_of(contents_,
                             [&](const auto& kept) { return kept.first.contains(range); });
}

MemoryScope::MemoryScope(const Scratch& scratch, CapturedMemory* captured)
    : scratch_(scratch), captured_(captured), outer_(std::exchange(current_scope, this)) {}

MemoryScope::~MemoryScope() {
  current_scope = outer_;
  for (const Recent& recent : recent_) {
    if (recent.idle) forget(recent.memory);
  }
}

MemoryScope* MemoryScope::current() { return current_scope; }

void MemoryScope::run_in(MemoryScope* scope, const std::function<void()>& action) {
  MemoryScope* const own = std::exchange(current_scope, scope);
  try {
    action();
  } catch (...) {
    current_scope = own;
    throw;
  }
  current_scope = own;
}

void* MemoryScope::reuse(std::size_t bytes) {
  const auto found = std::ranges::find_if(
      recent_, [&](const Recent& recent) { return recent.idle && recent.bytes == bytes; });
  if (found == recent_.end()) return nullptr;
  found->idle = false;
  return found->memory;
}

void MemoryScope::note(void* memory, std::size_t bytes) {
  // It may have been released outside this scope. No other scope allocates from this device arena.
  std::erase_if(recent_, [&](const Recent& recent) { return recent.memory == memory; });
  if (bytes > kMaxRecentBytes || recent_.size() == kMaxRecent) return;
  recent_.reserve(kMaxRecent);
  recent_.push_back({memory, bytes, false});
}

void* MemoryScope::allocate(MemoryKind space, std::size_t bytes,
                            const std::shared_ptr<MemoryBudget>& unscoped) {
  if (bytes == 0) return nullptr;
  MemoryScope* scope = current_scope;
  try {
    if (scope == nullptr || !arena_for(scope->scratch_, space)) {
      auto block = std::make_shared<Block>(scope != nullptr ? scope->scratch_.budget : unscoped,
                                           space, bytes);
      return remember(block->data(), block);
    }
    const bool reusable = space == MemoryKind::device && scope->captured_ == nullptr;
    if (void* memory = reusable ? scope->reuse(bytes) : nullptr) return memory;
    auto lease = std::make_shared<Arena::Lease>(arena_for(scope->scratch_, space), bytes);
    if (reusable) scope->note(lease->data(), bytes);
    if (scope->captured_ != nullptr && space == MemoryKind::device) {
      scope->captured_->keep_addresses(*lease, bytes);
    } else if (scope->captured_ != nullptr) {
      scope->captured_->keep_content({lease->data(), bytes}, lease);
    }
    void* memory = lease->data();
    return remember(memory, std::move(lease));
  } catch (const Error&) {
    if (scope != nullptr) scope->failure_ = std::current_exception();
    throw;
  }
}

Tensor MemoryScope::tensor(DType dtype, const Shape& shape, Device* device,
                           const std::shared_ptr<MemoryBudget>& unscoped) {
  // ONNX Runtime takes a null pointer for no buffer, so an empty tensor gets a byte.
  const std::size_t bytes = std::max<std::size_t>(tensor_bytes(dtype, shape), 1);
  const std::shared_ptr<void> memory(
      allocate(device != nullptr ? MemoryKind::device : MemoryKind::host, bytes, unscoped),
      release);
  return Tensor::wrap(memory.get(), dtype, shape,
                      device != nullptr ? device->location() : Location::cpu(), memory);
}

void MemoryScope::release(void* memory) noexcept {
  if (current_scope != nullptr) {
    const auto found = std::ranges::find(current_scope->recent_, memory, &Recent::memory);
    if (found != current_scope->recent_.end()) {
      found->idle = true;
      return;
    }
  }
  forget(memory);
}

}  // namespace ortlane
