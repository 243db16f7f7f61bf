#include "threads/worker_pool.h"

#include <system_error>
#include <utility>

#include "core/errors.h"

namespace ortlane {
namespace {

thread_local bool is_worker = false;

/// The pools that have workers. `exit` must not destroy ONNX Runtime under those.
struct Registry {
  platform::ForkSafeMutex mutex;
  std::vector<std::weak_ptr<WorkerPool>> pools;
};

Registry& registry() {
  static auto* const all = new Registry;
  return *all;
}

}  // namespace

void WorkerPool::stop_all() {
  std::unique_lock lock(registry().mutex);
  const auto pools = std::exchange(registry().pools, {});
  lock.unlock();
  for (const auto& weak : pools) {
    if (const auto pool = weak.lock()) pool->stop();
  }
}

void WorkerPool::start_worker() {
  if (workers_.empty()) {
    const std::lock_guard lock(registry().mutex);
    std::erase_if(registry().pools, [](const auto& pool) { return pool.expired(); });
    registry().pools.push_back(weak_from_this());
    platform::set_exit_hook(platform::ExitStep::stop_workers, stop_all);
    platform::watch_exit();
  }
  workers_.emplace_back([self = shared_from_this()] { self->work(); });
  ++idle_;
}

void WorkerPool::ensure_idle_workers(std::size_t count) {
  try {
    if (!stopped_ && idle_ < count && workers_.size() < max_workers_) start_worker();
  } catch (const std::system_error&) {
    if (workers_.empty()) throw;
  }
}

void WorkerPool::wake_worker(std::size_t backlog) {
  ensure_idle_workers(backlog);
  changed_.notify_one();
}

void WorkerPool::unlock_and_wake(Lock& lock) noexcept {
  const auto next = next_event();
  // A timer that has expired may be late by the system's slack, so work that is due has a wake-up.
  const bool wakes = next < timer_ || next <= Clock::now();
  if (wakes) ignore_errors([&] { ensure_idle_workers(1); });
  lock.unlock();
  if (wakes) changed_.notify_one();
}

void WorkerPool::work() {
  is_worker = true;
  Lock held = lock();
  while (!stopped_) {
    --idle_;
    const bool served = serve(held, DrainMode::when_due);
    ++idle_;
    if (served) continue;
    if (const auto next = next_event(); next < timer_) {
      timer_ = next;
      changed_.wait_until(held, next);
      if (timer_ == next) timer_ = Clock::time_point::max();
    } else {
      changed_.wait(held);
    }
  }
}

bool WorkerPool::drain() {
  const auto self = shared_from_this();
  Lock held = lock();
  bool any = false;
  while (serve(held, DrainMode::at_once)) any = true;
  return any;
}

void WorkerPool::stop() noexcept {
  if (origin_.forked()) return;
  ignore_errors([&] {
    const auto self = shared_from_this();
    Lock held = lock();
    stopped_ = true;
    auto workers = std::exchange(workers_, {});
    changed_.notify_all();
    reject_pending(held);
    drain();
    for (auto& worker : workers) {
      // Two workers whose callbacks close a model would each wait for the other.
      if (is_worker) {
        worker.detach();
      } else {
        worker.join();
      }
    }
  });
}

void ForkJoinPool::run_all(std::vector<std::function<void()>> parts) {
  std::vector<std::shared_ptr<Part>> all;
  all.reserve(parts.size());
  for (auto& action : parts) all.push_back(std::make_shared<Part>(std::move(action)));
  ignore_errors([&] {
    const Lock held = lock();
    for (std::size_t index = 1; index < all.size() && !stopped(); ++index) {
      wake_worker(waiting_.size() + 1);
      waiting_.push_back(all[index]);
    }
  });
  for (const auto& part : all) part->run_once();
  for (const auto& part : all) part->ended.wait();
  for (const auto& part : all) part->ended.get();
}

bool ForkJoinPool::serve(Lock& lock, DrainMode /*mode*/) {
  if (waiting_.empty()) return false;
  const auto part = std::move(waiting_.front());
  waiting_.pop_front();
  lock.unlock();
  part->run_once();
  lock.lock();
  return true;
}

void ForkJoinPool::reject_pending(Lock& lock) {
  waiting_.clear();
  lock.unlock();
}

void parallel_for(std::size_t threads, const std::function<void(std::size_t)>& body) {
  std::vector<std::function<void()>> parts;
  parts.reserve(threads);
  for (std::size_t thread = 0; thread < threads; ++thread) {
    parts.emplace_back([&body, thread] { body(thread); });
  }
  const auto pool = std::make_shared<ForkJoinPool>(threads);
  const auto stop = [](ForkJoinPool* used) { used->stop(); };
  const std::unique_ptr<ForkJoinPool, decltype(stop)> stopper(pool.get(), stop);
  pool->run_all(std::move(parts));
}

}  // namespace ortlane
