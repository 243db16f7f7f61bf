#include "threads/copy_pool.h"

#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <cstring>
#include <deque>
#include <numeric>

#include "support/fixture.h"

namespace ortlane::testing {
namespace {

class CopyPoolTest : public ::testing::Test {
 protected:
  static constexpr std::size_t kLarge = 4'900'003;

  struct Outcome {
    bool exact;
    std::size_t helped;
  };

  void TearDown() override { pool->stop(); }

  /// Copies new values to an odd address, between bytes that must stay as they are.
  Outcome copy(std::size_t bytes) {
    std::vector<std::uint64_t> from(bytes / 8 + 1);
    std::iota(from.begin(), from.end(), next_value.fetch_add(from.size()));
    std::vector<char> to(bytes + 2, '!');
    const std::size_t helped = CopyPool::Caller(*pool).copy(&to[1], from.data(), bytes);
    // The last chunks are the likeliest to be unfinished, so the end is compared first.
    const auto* wanted = reinterpret_cast<const char*>(from.data());
    return {to[bytes] == wanted[bytes - 1] && std::memcmp(&to[1], wanted, bytes) == 0 &&
                to.front() == '!' && to.back() == '!',
            helped};
  }

  template <class Condition>
  static bool eventually(const Condition& holds) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
    while (std::chrono::steady_clock::now() < deadline) {
      if (holds()) return true;
      std::this_thread::yield();
    }
    return false;
  }

  bool gets_help() {
    return eventually([&] {
      const Outcome outcome = copy(kLarge);
      EXPECT_TRUE(outcome.exact);
      return outcome.helped > 0;
    });
  }

  std::shared_ptr<CopyPool> pool = std::make_shared<CopyPool>(16);
  std::atomic<std::uint64_t> next_value = 1;
};

TEST_F(CopyPoolTest, HelpersTakePartAndThenSleep) {
  for (int round = 0; round < 3; ++round) {
    ASSERT_TRUE(gets_help());
    ASSERT_TRUE(eventually([&] { return pool->awake_helpers() == 0; }));
  }
}

TEST_F(CopyPoolTest, CopiesOfManyCallersAreExactAtEverySize) {
  on_threads(4, [&](int thread) {
    for (int round = 0; round < 5; ++round) {
      for (const std::size_t bytes : {1, 196'607, 196'608, 229'376, 1'048'575, 1'048'576}) {
        EXPECT_TRUE(copy(bytes + thread % 2).exact) << bytes;
      }
    }
  });
}

TEST_F(CopyPoolTest, NoHelperWakesWhileCallersOccupyHalfOfTheCores) {
  std::deque<CopyPool::Caller> others;
  for (int caller = 0; caller < 8; ++caller) others.emplace_back(*pool);
  for (int round = 0; round < 10; ++round) {
    EXPECT_EQ(copy(kLarge).helped, 0U);
    EXPECT_EQ(pool->awake_helpers(), 0);
  }
  others.clear();
  EXPECT_TRUE(gets_help());
}

TEST_F(CopyPoolTest, CopiesGoOnWhileAndAfterThePoolStops) {
  ASSERT_TRUE(gets_help());
  on_threads(2, [&](int thread) {
    for (int round = 0; round < 6; ++round) {
      if (thread == 0 && round == 2) pool->stop();
      EXPECT_TRUE(copy(kLarge).exact);
    }
  });
  EXPECT_EQ(pool->awake_helpers(), 0);
}

#ifndef _WIN32
TEST_F(CopyPoolTest, AForkedChildCopiesAlone) {
  ASSERT_TRUE(gets_help());
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    const Outcome outcome = copy(kLarge);
    pool->stop();
    _exit(outcome.exact && outcome.helped == 0 ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}
#endif

}  // namespace
}  // namespace ortlane::testing
