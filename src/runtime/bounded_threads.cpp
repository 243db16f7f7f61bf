#include "runtime/bounded_threads.h"

#include <algorithm>
#include <atomic>
#include <list>
#include <stdexcept>

#include "device/memory_scope.h"
#include "runtime/keeper_thread.h"
#include "runtime/session_pool.h"

namespace ortlane {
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
  void enqueue(const Request& request) override { session_.enqueue(request); }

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
  void enqueue(const Request& /*request*/) override {
    throw std::logic_error("A session without a stream cannot be captured.");
  }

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
    return charge_further_thread() ? new_worker() : nullptr;
  }

  /// It gets a set of handles, and its runs beside those of the other threads need a second one.
  bool charge_further_thread() {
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
                                         charge_further_thread();
    const bool runs_here = has_room && !runs_alone_;
    // The thread that opened the session holds the session's own set until it has run.
    if (is_first && !(runs_here && self.number == opener_)) charge_essential_set();
    if (!runs_here && !std::exchange(worker_has_run_, true) && !is_first) charge_essential_set();
    if (runs_here) callers_.push_back(self.number);
    return runs_here;
  }

  /// A plain session would take it too, so the limit leaves it out.
  void charge_essential_set() {
    further_handles_.emplace_back(budget_, handle_bytes_, handle_bytes_);
  }

  std::uint64_t opener_ = this_thread().number;
  std::shared_ptr<MemoryBudget> budget_;
  std::size_t handle_bytes_;
  std::mutex mutex_;  ///< Guards the next three.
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
