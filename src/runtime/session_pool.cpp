#include "runtime/session_pool.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <list>

#include "core/log.h"
#include "core/waiting.h"
#include "device/memory_scope.h"
#include "runtime/dedicated_thread.h"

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

namespace {

constexpr std::size_t kMaxWorkers = 4;
constexpr std::size_t kMaxCallingThreads = 8;
// Handing a call to a worker and back costs tens of microseconds, and making handles milliseconds.
constexpr std::uint64_t kCallsOfALastingThread = 64;

/// Unlike a `std::thread::id`, its number is never given to a later thread.
struct CallingThread {
  std::uint64_t number = [] {
    static std::atomic<std::uint64_t> count = 0;
    return ++count;
  }();
  std::uint64_t calls = 0;
};

CallingThread& this_thread() {
  thread_local CallingThread self;
  return self;
}

/// Runs a session on a thread of its own, for one caller at a time.
class SessionWorker final : public Session {
 public:
  SessionWorker(Session& session, Device& device) : session_(session), device_(device) {}

  const Signature& signature() const override { return session_.signature(); }
  Placement placement() const override { return session_.placement(); }

  std::vector<Value> run(const Request& request) override {
    std::vector<Value> values;
    thread_.run([&, scope = MemoryScope::current()] {
      const DeviceGuard current(device_);
      MemoryScope::run_in(scope, [&] { values = session_.run(request); });
    });
    return values;
  }

 private:
  Session& session_;
  Device& device_;
  DedicatedThread thread_;
};

class BoundedThreads final : public Session {
 public:
  BoundedThreads(std::unique_ptr<Session> session, std::unique_ptr<HandleReservation> handles,
                 std::shared_ptr<MemoryBudget> budget, std::size_t handle_bytes)
      : budget_(std::move(budget)),
        handle_bytes_(handle_bytes),
        first_handles_(std::move(handles)),
        session_(std::move(session)),
        runs_alone_(keeps_work_area(session_->placement().nodes)),
        workers_(session_pool(new_worker(), [this] { return further_worker(); },
                              {runs_alone_ ? 1 : kMaxWorkers, std::chrono::milliseconds(5)})) {}

  const Signature& signature() const override { return session_->signature(); }
  Placement placement() const override { return session_->placement(); }

  // There is no `trim`: ONNX Runtime keeps half of a thread's handles until the session closes.
  std::vector<Value> run(const Request& request) override {
    return (may_run_here() ? session_ : workers_)->run(request);
  }

 private:
  std::unique_ptr<Session> new_worker() {
    return std::make_unique<SessionWorker>(*session_, budget_->device());
  }

  std::unique_ptr<Session> further_worker() {
    const std::lock_guard lock(mutex_);
    return reserve_further_thread() ? new_worker() : nullptr;
  }

  /// It gets a set of handles, and its runs beside those of the other threads need a second one.
  bool reserve_further_thread() {
    if (!budget_->can_spare(2 * handle_bytes_)) return false;
    further_handles_.emplace_back(budget_, 2 * handle_bytes_);
    return true;
  }

  bool may_run_here() {
    CallingThread& self = this_thread();
    ++self.calls;
    const std::lock_guard lock(mutex_);
    if (std::ranges::find(callers_, self.number) != callers_.end()) return true;
    const bool is_first = callers_.empty() && !worker_has_run_;
    // Under a limit the first set is a worker's, since a later thread might find no room.
    const bool has_room = is_first ? budget_->limit() == 0
                                   : self.calls >= kCallsOfALastingThread &&
                                         callers_.size() < kMaxCallingThreads && !runs_alone_ &&
                                         reserve_further_thread();
    const bool runs_here = has_room && !runs_alone_;
    // The thread that opened the session holds the session's own set until it has run.
    if (is_first && !(runs_here && self.number == opener_)) reserve_essential_set();
    if (!runs_here && !std::exchange(worker_has_run_, true) && !is_first) reserve_essential_set();
    if (runs_here) callers_.push_back(self.number);
    return runs_here;
  }

  /// A plain session would take it too, so the limit leaves it out.
  void reserve_essential_set() {
    further_handles_.emplace_back(budget_, handle_bytes_, handle_bytes_);
  }

  std::uint64_t opener_ = this_thread().number;
  std::shared_ptr<MemoryBudget> budget_;
  std::size_t handle_bytes_;
  std::mutex mutex_;  ///< Guards `callers_`, `worker_has_run_` and `further_handles_`.
  std::vector<std::uint64_t> callers_;
  bool worker_has_run_ = false;
  std::list<HandleReservation> further_handles_;
  std::unique_ptr<HandleReservation> first_handles_;
  std::unique_ptr<Session> session_;
  bool runs_alone_;
  std::unique_ptr<Session> workers_;
};

}  // namespace

std::unique_ptr<Session> with_bounded_threads(std::unique_ptr<Session> session,
                                              std::unique_ptr<HandleReservation> handles,
                                              std::shared_ptr<MemoryBudget> budget,
                                              std::size_t handle_bytes) {
  return std::make_unique<BoundedThreads>(std::move(session), std::move(handles), std::move(budget),
                                          handle_bytes);
}

}  // namespace ortlane
