#include "device/arena.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <list>
#include <random>

namespace ortlane {
namespace {

TEST(Arena, LeasesNeverOverlapAndAllMemoryComesBack) {
  const auto budget = std::make_shared<MemoryBudget>(nullptr, 0);
  const auto arena = std::make_shared<Arena>(budget, MemoryKind::host);
  std::mt19937 random(1);
  std::vector<std::pair<std::unique_ptr<Arena::Lease>, std::size_t>> held;
  for (int step = 0; step < 5'000; ++step) {
    if (held.size() > random() % 60) {
      std::swap(held[random() % held.size()], held.back());
      held.pop_back();
      continue;
    }
    const std::size_t bytes = 1 + random() % (std::size_t{1} << (random() % 23));
    auto lease = std::make_unique<Arena::Lease>(arena, bytes);
    ASSERT_EQ(reinterpret_cast<std::uintptr_t>(lease->data()) % kAlignment, 0U);
    ASSERT_TRUE(
        (ByteRange{lease->slab()->data(), lease->slab()->size()}.contains({lease->data(), bytes})));
    for (const auto& [other, size] : held) {
      ASSERT_TRUE(lease->data() + bytes <= other->data() || other->data() + size <= lease->data());
    }
    held.emplace_back(std::move(lease), bytes);
  }
  held.clear();
  arena->trim();
  EXPECT_EQ(budget->used(), 0U);
}

TEST(Arena, AHeldSlabSurvivesTrim) {
  const auto budget = std::make_shared<MemoryBudget>(nullptr, 0);
  const auto arena = std::make_shared<Arena>(budget, MemoryKind::host);
  auto slab = Arena::Lease(arena, 100).slab();
  arena->trim();
  EXPECT_EQ(arena->size(), slab->size());
  slab.reset();
  arena->trim();
  EXPECT_EQ(budget->used(), 0U);
}

TEST(Arena, ASmallHostLeaseDoesNotKeepALargeSlab) {
  const auto arena =
      std::make_shared<Arena>(std::make_shared<MemoryBudget>(nullptr, 0), MemoryKind::host);
  {
    const Arena::Lease peak(arena, 100'000'000);
  }
  const Arena::Lease result(arena, 4);
  arena->trim();
  EXPECT_LT(arena->size(), 3'000'000U);
}

TEST(Arena, SpareRoomDoesNotCrowdOutASmallHostLease) {
  const auto budget = std::make_shared<MemoryBudget>(nullptr, std::size_t{24} << 20U);
  const auto arena = std::make_shared<Arena>(budget, MemoryKind::host);
  const Arena::Lease scratch(arena, 22'000'000);  // Its size class is the whole limit.
  EXPECT_NO_THROW(Arena::Lease(arena, 4));
}

TEST(Arena, GrowingShapesHoldABoundedMultipleOfTheLargest) {
  const auto arena =
      std::make_shared<Arena>(std::make_shared<MemoryBudget>(nullptr, 0), MemoryKind::host);
  for (std::size_t step = 1; step <= 1000; ++step) const Arena::Lease lease(arena, step * 100'000);
  EXPECT_LT(arena->size(), 6 * 100'000'000U);
}

TEST(Arena, ATightLimitIsUsedToTheLastByte) {
  const auto budget = std::make_shared<MemoryBudget>(nullptr, 4096);
  const auto arena = std::make_shared<Arena>(budget, MemoryKind::host);
  const Arena::Lease all(arena, 4096);
  EXPECT_THROW(Arena::Lease(arena, 1), AllocationError);
  EXPECT_THROW(Arena::Lease(arena, SIZE_MAX), AllocationError);
  EXPECT_EQ(budget->peak(), 4096U);
}

}  // namespace
}  // namespace ortlane
