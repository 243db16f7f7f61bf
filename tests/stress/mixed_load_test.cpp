// Everything at once. `make soak` runs it long, and --gtest_shuffle takes other seeds.

#include <iostream>
#include <mutex>

#include "core/text.h"
#include "platform/memory.h"
#include "platform/process.h"
#include "stress/client.h"

namespace ortlane::testing {
namespace {

/// The services of a process, which any thread may use, trim or replace.
class Host {
 public:
  explicit Host(std::vector<Service> services)
      : services_(std::move(services)), replays_(services_.size()) {
    for (const Service& service : services_) instances_.push_back(service.open());
  }

  void serve(Client& client) {
    Random& random = client.random();
    const auto index = static_cast<std::size_t>(between(random, 0, std::ssize(services_) - 1));
    SCOPED_TRACE(services_[index].name);
    const Instance instance = current(index);
    if (one_in(random, 250)) return replace(index, one_in(random, 2));
    if (one_in(random, 25)) return maintain(instance, random);
    client.use(instance, static_cast<int>(between(random, 0, Client::kWays - 1)));
  }

  /// A kind of model that fell back in silence must not hide behind the others.
  void expect_replays(bool on_gpu) const {
    for (std::size_t index = 0; index < services_.size(); ++index) {
      const auto replays = replays_[index] + instances_[index].subject.model.stats().graph_replays;
      EXPECT_EQ(replays > 0, on_gpu && services_[index].can_replay) << services_[index].name;
    }
  }

 private:
  Instance current(std::size_t index) {
    const std::lock_guard lock(mutex_);
    return instances_[index];
  }

  /// The old one is closed under its callers, or else goes with the last of them.
  void replace(std::size_t index, bool closing) {
    Instance instance = services_[index].open();
    {
      const std::lock_guard lock(mutex_);
      std::swap(instances_[index], instance);
    }
    replays_[index] += instance.subject.model.stats().graph_replays;
    if (!closing) return;
    *instance.closing = true;
    instance.subject.model.close();
  }

  static void maintain(const Instance& instance, Random& random) try {
    const Model& model = instance.subject.model;
    if (one_in(random, 4)) model.warm_up(instance.make_inputs(random));
    if (one_in(random, 2)) model.trim({.plans = one_in(random, 4)});
    EXPECT_FALSE(model.report().json().empty());
  } catch (const Error& failure) {
    EXPECT_TRUE(failure.code() == ErrorCode::closed && *instance.closing) << failure.what();
  }

  std::vector<Service> services_;
  std::mutex mutex_;
  std::vector<Instance> instances_;
  std::vector<std::atomic<std::uint64_t>> replays_;  ///< By the instances that were replaced.
};

class MixedLoad : public Services {};
INSTANTIATE_TEST_SUITE_P(, MixedLoad,
                         ::testing::Values(Target::host, Target::simulated, Target::cuda),
                         target_name);

TEST_P(MixedLoad, EveryAnswerIsRight) {
  constexpr int kThreads = 6;
  constexpr int kRounds = 10;
  const std::int64_t usual = 3000;
  const auto asked = platform::environment("ORTLANE_STRESS_ANSWERS");
  const std::int64_t answers = asked ? std::stoll(*asked) : usual;
  std::atomic<std::uint64_t> seed =
      GTEST_FLAG_GET(shuffle) ? 1000 * ::testing::UnitTest::GetInstance()->random_seed() : 0;
  Host host(services(6));
  for (int round = 1; round <= kRounds && !HasFailure(); ++round) {
    on_threads(kThreads, [&](int) {
      Client client(seed++, Client::Manner::impatient);
      while (client.answers() < answers / kRounds / kThreads) host.serve(client);
    });
    if (!asked) continue;
    std::cout << format("After {} answers, the process has {} KiB.\n", answers / kRounds * round,
                        platform::resident_memory().now >> 10U)
              << std::flush;
  }
  host.expect_replays(on_gpu());
}

}  // namespace
}  // namespace ortlane::testing
