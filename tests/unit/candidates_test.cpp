#include "exec/plan_cache.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <list>
#include <random>

namespace ortlane {
namespace {

using namespace std::chrono_literals;

/// A plan table of `capacity`, with made-up times. Returns whether the call found a plan.
class Cache {
 public:
  explicit Cache(std::size_t capacity) : capacity_(capacity) {}

  bool call(int shape, PlanAdmissionPolicy::Duration eager_time = 1ms) {
    const std::string key = std::to_string(shape);
    ++now_;
    if (plans_.remove_if([&](const auto& plan) { return plan.first == key; }) == 0) {
      if (!candidates.should_capture(key, standing())) {
        candidates.note_eager_run(key, eager_time, standing());
        return false;
      }
      if (plans_.size() == capacity_) plans_.pop_back();
      candidates.note_plan(key, 100ms);
      ++plans_made;
    }
    plans_.emplace_front(key, now_);
    return true;
  }

  int calls_until_planned(int shape, PlanAdmissionPolicy::Duration eager_time = 1ms) {
    int calls = 1;
    while (!call(shape, eager_time) && calls < 10'000) ++calls;
    return calls;
  }

  PlanAdmissionPolicy candidates;
  int plans_made = 0;

 private:
  PlanAdmissionPolicy::CacheState standing() const {
    if (plans_.size() < capacity_) return {plans_.size(), now_};
    return {plans_.size(), now_, plans_.back().second};
  }

  std::size_t capacity_;
  std::uint64_t now_ = 0;
  std::list<std::pair<std::string, std::uint64_t>> plans_;
};

TEST(PlanAdmissionPolicy, TheFirstPlansComeOnCreditAndLaterOnesArePaidFor) {
  Cache cache(32);
  for (int shape = 0; shape < 4; ++shape) EXPECT_EQ(cache.calls_until_planned(shape), 3);
  EXPECT_EQ(cache.calls_until_planned(4), 51);
  EXPECT_EQ(cache.calls_until_planned(5, 300ms), 3);
}

TEST(PlanAdmissionPolicy, ShapesInRotationNeverEvictEachOther) {
  Cache cache(8);
  for (int call = 0; call < 100'000; ++call) cache.call(call % 9);
  EXPECT_EQ(cache.plans_made, 8);
}

TEST(PlanAdmissionPolicy, ShapesDrawnAtRandomRarelyDo) {
  Cache cache(32);
  std::mt19937 random(1);
  for (int call = 0; call < 200'000; ++call) cache.call(static_cast<int>(random() % 100));
  EXPECT_LT(cache.plans_made, 32 + 20);
}

TEST(PlanAdmissionPolicy, ANewWorkloadTakesOverThePlans) {
  Cache cache(8);
  for (int call = 0; call < 10'000; ++call) cache.call(call % 8);
  for (int call = 0; call < 1'000; ++call) cache.call(100 + call % 8);
  for (int shape = 100; shape < 108; ++shape) EXPECT_TRUE(cache.call(shape));
}

TEST(PlanAdmissionPolicy, AFailureDelaysAndARefusalEnds) {
  Cache cache(8);
  cache.candidates.note_failure("1");
  EXPECT_EQ(cache.calls_until_planned(1), 9);
  cache.candidates.refuse("2");
  EXPECT_EQ(cache.calls_until_planned(2), 10'000);
}

TEST(PlanAdmissionPolicy, ARetiredShapeStaysRetiredAmongEndlessNewOnes) {
  Cache cache(8);
  cache.candidates.retire("1");
  for (int shape = 100; shape < 10'000; ++shape) cache.call(shape);
  EXPECT_EQ(cache.calls_until_planned(1), 10'000);
}

TEST(PlanAdmissionPolicy, EndlessNewShapesAreForgottenButFrequentOnesAreNot) {
  Cache cache(32);
  for (int shape = 0; shape < 4; ++shape) cache.calls_until_planned(shape);
  for (int call = 0; call < 50'000; ++call) cache.call(call % 500 == 0 ? 7 : 100 + call);
  EXPECT_LE(cache.candidates.waiting(), 4096U);
  EXPECT_TRUE(cache.call(7));
}

}  // namespace
}  // namespace ortlane
