// Each call to the device fails in turn, under each way of using the library.

#include "core/text.h"
#include "stress/client.h"

namespace ortlane::testing {
namespace {

using Call = SimDevice::Call;

class FaultSweep : public Services {
 protected:
  static void use_every_way(const Instance& instance, Client& client) {
    for (int way = 0; way < Client::kWays; ++way) client.use(instance, way);
  }

  /// Returns whether the service made enough such calls to meet the failure.
  bool survives(const Service& service, Call call, int successes) const {
    SCOPED_TRACE(format("{}, after {} successes", service.name, successes));
    sim().fail_after(call, successes);
    std::optional<Instance> instance;
    try {
      instance = service.open();
    } catch (const Error&) {
      EXPECT_TRUE(sim().disarm());
      return true;
    }
    {
      Client unlucky(1, Client::Manner::forgiving);
      use_every_way(*instance, unlucky);
    }
    const bool met = sim().disarm();
    // A shape whose capture has failed waits for more calls.
    EXPECT_EQ(replays_within(service.can_replay ? 30 : 1, *instance), service.can_replay)
        << instance->subject.model.report().text();
    return met;
  }

  /// Every request must get its answer.
  static bool replays_within(int uses, const Instance& instance) {
    const auto replays = [&] { return instance.subject.model.stats().graph_replays; };
    const std::uint64_t before = replays();
    Client next(2, Client::Manner::patient);
    for (; uses > 0 && replays() == before; --uses) {
      next.use(instance, Client::kWays - 1);
    }
    return replays() > before;
  }

  void sweep(Call call) const {
    int failures = 0;
    for (const Service& service : services(1)) {
      for (int successes = 0; survives(service, call, successes); ++successes) {
        ++failures;
        ASSERT_EQ(sim().allocated_bytes(), 0U) << service.name << ", after " << successes;
        ASSERT_FALSE(HasFailure());
      }
    }
    EXPECT_GT(failures, 0);
  }
};
INSTANTIATE_TEST_SUITE_P(, FaultSweep, ::testing::Values(Target::simulated), target_name);

TEST_P(FaultSweep, Allocations) { sweep(Call::allocate); }
TEST_P(FaultSweep, Copies) { sweep(Call::copy); }
TEST_P(FaultSweep, Captures) { sweep(Call::capture); }
TEST_P(FaultSweep, Launches) { sweep(Call::launch); }

// Any waiter that was forgotten would hang it.
TEST_P(FaultSweep, ALostDeviceLeavesNobodyWaiting) {
  std::vector<Instance> instances;
  for (const Service& service : services(3)) instances.push_back(service.open());
  std::atomic<int> warm = 0;
  constexpr int kThreads = 8;
  on_threads(kThreads, [&](int thread) {
    Client client(thread, Client::Manner::forgiving);
    for (const Instance& instance : instances) {
      use_every_way(instance, client);
      if (&instance == &instances[instances.size() / 2] && ++warm == kThreads / 2) sim().lose();
    }
  });
  Client late(0, Client::Manner::forgiving);
  for (const Instance& instance : instances) use_every_way(instance, late);
  EXPECT_EQ(late.answers(), 0);
}

}  // namespace
}  // namespace ortlane::testing
