#include "device/memory_scope.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <thread>

#include "support/sim_device.h"

namespace ortlane::testing {
namespace {

TEST(MemoryScope, LiveAllocationsNeverOverlapWhoeverReleasesThemAndAllComeBack) {
  const auto budget = std::make_shared<MemoryBudget>(&SimDevice::create(0), 0);
  const Scratch scratch{budget, std::make_shared<Arena>(budget, MemoryKind::device)};
  std::mt19937 random(1);
  std::vector<std::pair<std::byte*, std::size_t>> live;
  for (int run = 0; run < 20; ++run) {
    const MemoryScope scope(scratch);
    for (int step = 0; step < 200; ++step) {
      if (live.size() > random() % 40) {
        std::swap(live[random() % live.size()], live.back());
        if (random() % 10 == 0) {
          std::thread(MemoryScope::release, live.back().first).join();
        } else {
          MemoryScope::release(live.back().first);
        }
        live.pop_back();
        continue;
      }
      const std::size_t bytes = std::size_t{256} << (random() % 12);
      auto* memory =
          static_cast<std::byte*>(MemoryScope::allocate(MemoryKind::device, bytes, nullptr));
      for (const auto& [other, size] : live) {
        ASSERT_TRUE(memory + bytes <= other || other + size <= memory);
      }
      live.emplace_back(memory, bytes);
    }
  }
  for (const auto& [memory, bytes] : live) MemoryScope::release(memory);
  scratch.device->trim();
  EXPECT_EQ(budget->used(), 0U);
}

}  // namespace
}  // namespace ortlane::testing
