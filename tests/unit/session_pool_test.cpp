#include "runtime/session_pool.h"

#include <future>
#include <latch>

#include "support/fixture.h"

namespace ortlane::testing {
namespace {

/// Its runs return once `meeting` has been counted down, by them or by the test.
class MeetingSession final : public Session {
 public:
  MeetingSession(std::latch& meeting, std::atomic<int>& open) : meeting_(meeting), open_(open) {
    ++open_;
  }
  ~MeetingSession() override { --open_; }

  const Signature& signature() const override { return signature_; }
  Placement placement() const override { return {}; }
  void enqueue(const Request& /*request*/) override {}
  std::vector<Value> run(const Request& /*request*/) override {
    ++runs;
    meeting_.arrive_and_wait();
    return {};
  }

  std::atomic<int> runs = 0;

 private:
  Signature signature_;
  std::latch& meeting_;
  std::atomic<int>& open_;
};

TEST(SessionPool, GrowsForCallersThatWaitAndShrinksAtTrim) {
  std::latch meeting(3);
  std::atomic<int> open = 0;
  const auto another = [&] { return std::make_unique<MeetingSession>(meeting, open); };
  const auto pool = session_pool(another(), another, {8, std::chrono::milliseconds(1)});
  on_threads(3, [&](int /*thread*/) { pool->run({}); });
  EXPECT_EQ(open, 3);
  pool->trim();
  EXPECT_EQ(open, 1);
}

TEST(SessionPool, ACallerThatFindsNoRoomCanBeCancelled) {
  std::latch meeting(2);
  std::atomic<int> open = 0;
  auto first = std::make_unique<MeetingSession>(meeting, open);
  const MeetingSession& busy = *first;
  std::stop_source stop;
  const auto no_room = [&] {
    stop.request_stop();
    return nullptr;
  };
  const auto pool = session_pool(std::move(first), no_room, {8, {}});
  auto running = std::async(std::launch::async, [&] { pool->run({}); });
  while (busy.runs == 0) std::this_thread::yield();
  EXPECT_TRUE(fails(ErrorCode::cancelled, {}, [&] {
    pool->run({.feeds = {}, .fetches = {}, .wait_limit = {.stop = stop.get_token()}});
  }));
  meeting.count_down();
  running.get();
  EXPECT_EQ(busy.runs, 1);
}

}  // namespace
}  // namespace ortlane::testing
