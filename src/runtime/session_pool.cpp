#include "runtime/session_pool.h"

#include <algorithm>
#include <deque>
#include <list>
#include <stdexcept>

#include "core/log.h"
#include "core/waiting.h"

namespace ortlane {
namespace {

class SessionPool final : public Session {
 public:
  SessionPool(std::unique_ptr<Session> first,
              std::function<std::unique_ptr<Session>()> open_another, PoolGrowth growth)
      : first_(*first), open_another_(std::move(open_another)), growth_(growth) {
    idle_.reserve(growth.max_sessions);
    idle_.push_back(first.get());
    sessions_.push_back(std::move(first));
  }

  const Signature& signature() const override { return first_.signature(); }
  Placement placement() const override { return first_.placement(); }
  void enqueue(const Request& /*request*/) override {
    throw std::logic_error("A pool of sessions has no stream to capture.");
  }

  std::vector<Value> run(const Request& request) override {
    const auto give_back = [this](Session* used) { release(used); };
    const std::unique_ptr<Session, decltype(give_back)> session(acquire(request), give_back);
    return session->run(request);
  }

  void trim() override {
    std::list<std::unique_ptr<Session>> closed;  // Destroyed after the lock is released.
    const std::lock_guard lock(mutex_);
    for (auto session = std::next(sessions_.begin()); session != sessions_.end();) {
      const auto candidate = session++;
      if (std::erase(idle_, candidate->get()) > 0)
        closed.splice(closed.end(), sessions_, candidate);
    }
    waited_ = {};
  }

 private:
  struct Waiter {
    Session* session = nullptr;
    std::condition_variable served{};
  };

  Session* acquire(const Request& request) {
    std::unique_lock lock(mutex_);
    while (idle_.empty()) {
      const bool may_grow = !opening_ && sessions_.size() < growth_.max_sessions;
      if (may_grow && waited_ >= growth_.cost) {
        if (Session* opened = open(lock)) return opened;
        continue;
      }
      WaitLimit wait_limit = request.wait_limit.once_started();
      // Also while another caller opens one: a long run must not keep this caller for ever.
      if (sessions_.size() < growth_.max_sessions) {
        wait_limit.deadline = Clock::now() + (may_grow ? growth_.cost - waited_ : growth_.cost);
      }
      if (Session* released = wait(lock, wait_limit)) return released;
    }
    Session* latest = idle_.back();
    idle_.pop_back();
    return latest;
  }

  /// In the order of arrival. Null at the deadline.
  Session* wait(std::unique_lock<std::mutex>& lock, const WaitLimit& wait_limit) {
    Waiter waiter;
    waiters_.push_back(&waiter);
    const auto start = Clock::now();
    wait_within_limit(lock, waiter.served, wait_limit, [&] { return waiter.session != nullptr; });
    if (!opening_) waited_ += Clock::now() - start;
    if (waiter.session != nullptr) return waiter.session;
    std::erase(waiters_, &waiter);
    check_not_stopped(wait_limit.stop);
    return nullptr;
  }

  /// Null if there is no room, or it fails. The next try then takes twice as much waiting.
  Session* open(std::unique_lock<std::mutex>& lock) {
    opening_ = true;
    lock.unlock();
    const auto start = Clock::now();
    std::unique_ptr<Session> opened;
    try {
      opened = open_another_();
    } catch (const std::exception& failure) {
      write_log(LogLevel::warning, "No further session was opened: {}", failure.what());
    }
    lock.lock();
    opening_ = false;
    waited_ = {};
    constexpr Clock::duration kLeast = std::chrono::milliseconds(1);
    constexpr Clock::duration kMost = std::chrono::seconds(10);
    growth_.cost = std::clamp(opened ? Clock::now() - start : 2 * growth_.cost, kLeast, kMost);
    return opened ? sessions_.emplace_back(std::move(opened)).get() : nullptr;
  }

  void release(Session* session) noexcept {
    const std::lock_guard lock(mutex_);
    if (waiters_.empty()) return idle_.push_back(session);
    waiters_.front()->session = session;
    waiters_.front()->served.notify_one();
    waiters_.pop_front();
  }

  Session& first_;
  std::function<std::unique_ptr<Session>()> open_another_;
  std::mutex mutex_;
  PoolGrowth growth_;
  std::list<std::unique_ptr<Session>> sessions_;
  std::vector<Session*> idle_;  ///< The one that was used last is at the back.
  std::deque<Waiter*> waiters_;
  Clock::duration waited_{};  ///< By all callers, since the pool last changed.
  bool opening_ = false;
};

}  // namespace

std::unique_ptr<Session> session_pool(std::unique_ptr<Session> first,
                                      std::function<std::unique_ptr<Session>()> open_another,
                                      PoolGrowth growth) {
  return std::make_unique<SessionPool>(std::move(first), std::move(open_another), growth);
}

}  // namespace ortlane
