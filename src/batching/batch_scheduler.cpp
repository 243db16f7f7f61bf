#include "batching/batch_scheduler.h"

#include <algorithm>

#include "core/errors.h"
#include "core/non_copyable.h"
#include "exec/executor.h"
#include "schedule/admission.h"

namespace ortlane {
namespace {

// A batch has room for more rows than may come, so many shapes at once would hold far more memory
// than they use. Past this, new batches are pageable on the host, and have no spare room on the
// device.
constexpr std::size_t kMaxSpareBytes = std::size_t{512} << 20U;
constexpr std::size_t kMaxSlotBytes = std::size_t{256} << 20U;
constexpr Clock::time_point kNever = Clock::time_point::max();

}  // namespace

struct BatchScheduler::BatchBuffer : ortlane::NonCopyable {
  BatchBuffer(const BatchConfig& config, const BatchItem& like, std::int64_t capacity,
              std::atomic<std::size_t>& total_bytes)
      : batch(config, like, config.buckets.size_for(capacity),
              total_bytes + capacity * like.row_bytes <= kMaxSpareBytes ? Batch::Memory::pinned
                                                                        : Batch::Memory::pageable),
        total(total_bytes) {
    total += batch.size_bytes();
  }
  ~BatchBuffer() { total -= batch.size_bytes(); }

  Batch batch;
  std::atomic<std::size_t>& total;
  std::atomic<int> writers = 0;
};

/// One request, which is a member of one batch, or of several if it is too large for one.
struct BatchScheduler::Call final : CancellableQueue {
  Call(BatchScheduler& owner, const BatchItem& item, std::unique_ptr<Job> own_job)
      : scheduler(own_job ? owner.weak_from_this() : std::weak_ptr<WorkerPool>()),
        wait_limit(item.request.wait_limit),
        submitted(own_job != nullptr),
        collector(owner.config_, item),
        job(std::move(own_job)) {
    places.reserve(1 + item.rows / owner.config_.buckets.largest());
  }

  bool withdraw(const FutureState& /*future_state*/) override {
    const auto owner = std::static_pointer_cast<BatchScheduler>(scheduler.lock());
    return owner && owner->cancel(*this, WaitOutcome::interrupted);
  }

  /// Takes the results of some of the request's rows. The thread must hold no lock.
  void accept(RowRange own, BatchResultSlice slice, DeferredCallbacks& callbacks) {
    std::unique_lock lock(mutex);
    --pending;
    if (!submitted || reading) {
      arrived.emplace_back(own, std::move(slice));
      lock.unlock();
      return changed.notify_one();
    }
    for (const auto& [earlier, its] : std::exchange(arrived, {})) collector.receive(earlier, its);
    collector.receive(own, slice);
    slice = {};
    if (pending > 0) return;
    lock.unlock();
    Result result;
    try {
      result = collector.take();
    } catch (const std::exception&) {
      result = current_error();
    }
    callbacks.settle(std::move(job), std::move(result));
  }

  std::exception_ptr why_unwritten() {
    const std::lock_guard lock(mutex);
    return unwritten;
  }

  /// While a submitted call's rows are being read, no result is written, since its buffer may be an
  /// input, and the job, which has the request, does not end.
  void start_reading() {
    ++pending;
    reading = true;
  }

  void finish_reading(DeferredCallbacks& callbacks) {
    std::unique_lock lock(mutex);
    reading = false;
    lock.unlock();
    accept({}, {}, callbacks);
  }

  void expect_share() {
    const std::lock_guard lock(mutex);
    ++pending;
  }

  const std::weak_ptr<WorkerPool> scheduler;  ///< Only of a submitted call.
  const WaitLimit wait_limit;
  const bool submitted;
  // The scheduler's mutex guards `state` and `places`.
  CallState state = CallState::waiting;  ///< Once one member has started, or left, so do all.
  std::vector<Queue::Place> places;      ///< Of its members, while it is waiting.

  std::mutex mutex;  ///< Guards the members below.
  /// Why some of its rows could not be written. A batch looks once its writers have finished.
  std::exception_ptr unwritten;
  std::condition_variable changed;
  std::size_t pending = 0;
  bool reading = false;
  std::vector<std::pair<RowRange, BatchResultSlice>> arrived;  ///< To be copied out.
  ResultCollector collector;
  std::unique_ptr<Job> job;
};

// While one worker hands out a batch's results, another takes over its lane.
BatchScheduler::BatchScheduler(BatchRunner& runner, const BatchConfig& config,
                               std::chrono::nanoseconds max_delay, std::size_t lanes)
    : WorkerPool(2 * lanes),
      runner_(runner),
      config_(config),
      lanes_(lanes),
      queue_(config.buckets.largest(), max_delay, lanes) {}

std::unique_ptr<BatchScheduler, BatchScheduler::Release> BatchScheduler::take_lane_for(
    std::int64_t rows, bool is_step) {
  const Lock held = lock();
  return std::unique_ptr<BatchScheduler, Release>(queue_.take_lane_for(rows, is_step) ? this
                                                                                      : nullptr);
}

void BatchScheduler::release_lane() noexcept {
  Lock held = lock();
  queue_.release_lane();
  if (queue_.has_work()) unlock_and_wake(held);
}

std::int64_t BatchScheduler::capacity_for(const BatchItem& item, std::int64_t rows) const {
  rows = std::max<std::int64_t>(rows, 1);
  if (item.alone || (item.on_device && buffer_bytes_ > kMaxSpareBytes)) return rows;
  const auto fitting = static_cast<std::int64_t>(kMaxSlotBytes / (item.row_bytes + 1));
  return std::max(rows, config_.buckets.largest_within(fitting));
}

std::shared_ptr<BatchScheduler::BatchBuffer> BatchScheduler::enter_queue(
    const std::shared_ptr<Call>& call, const BatchItem& item, Queue::Member& member) {
  const auto& deadline = call->wait_limit.deadline;
  Lock held = lock();
  if (call->state == CallState::gone) return nullptr;
  if (stopped() && call->state != CallState::started) throw_closed();
  check_not_stopped(call->wait_limit.stop);
  if (!has_worker_) wake_worker(1);
  has_worker_ = true;
  queue_.note_submitting_until(woke_worker_);
  const auto expected_event = next_event();
  const std::int64_t capacity = capacity_for(item, member.rows);
  const auto place = queue_.join(item.key, member, Clock::now(), deadline, capacity, [&] {
    return std::make_shared<BatchBuffer>(config_, item, capacity, buffer_bytes_);
  });
  call->places.push_back(place);
  member.at = place.batch->members.back().at;
  auto buffers = place.batch->buffers;
  ++buffers->writers;
  if (call->submitted && deadline) earliest_deadline_ = std::min(earliest_deadline_, *deadline);
  if (next_event() < expected_event) {
    unlock_and_wake(held);
    if (call->submitted) woke_worker_ = Clock::now();
  }
  return buffers;
}

void BatchScheduler::join(const std::shared_ptr<Call>& call, const BatchItem& item,
                          std::int64_t first, DeferredCallbacks& callbacks) {
  Queue::Member member{call, first, std::min(item.rows - first, config_.buckets.largest())};
  member.submitted = call->submitted;
  call->expect_share();
  std::shared_ptr<BatchBuffer> buffers;
  try {
    buffers = trimming_for_room(runner_.inner(), [&] { return enter_queue(call, item, member); });
  } catch (const std::exception&) {
    return call->accept({}, {.failure = current_error()}, callbacks);
  }
  if (!buffers) return call->accept({}, {}, callbacks);
  try {
    buffers->batch.write(item, {first, member.rows}, member.at);
  } catch (const std::exception&) {
    const std::lock_guard guard(call->mutex);
    call->unwritten = current_error();
  }
  if (--buffers->writers == 0) buffers->writers.notify_all();
  // The later rows of a call that had started may find the workers gone.
  Lock held = first > 0 ? lock() : Lock();
  if (held && stopped()) {
    held.unlock();
    drain();
  }
}

void BatchScheduler::await_shares(Call& call, const WaitLimit& wait_limit, std::size_t may_remain) {
  std::unique_lock guard(call.mutex);
  bool patient = false;
  while (call.pending > may_remain || !call.arrived.empty()) {
    const WaitOutcome outcome =
        wait_within_limit(guard, call.changed, patient ? WaitLimit() : wait_limit,
                          [&] { return !call.arrived.empty(); });
    const auto arrived = std::exchange(call.arrived, {});
    guard.unlock();
    for (const auto& [own, slice] : arrived) call.collector.receive(own, slice);
    if (outcome != WaitOutcome::ready) {
      patient = true;
      cancel(call, outcome);
    }
    guard.lock();
  }
}

std::vector<Value> BatchScheduler::run(const BatchItem& item) {
  const auto call = std::make_shared<Call>(*this, item, nullptr);
  // A large request takes little memory, unless a result may overwrite rows that are still unread.
  const bool buffers = std::ranges::any_of(item.request.fetches, &Fetch::into);
  DeferredCallbacks callbacks;
  std::int64_t first = 0;
  do {
    join(call, item, first, callbacks);
    first += config_.buckets.largest();
    if (first < item.rows && !buffers) await_shares(*call, item.request.wait_limit, 2 * lanes_);
  } while (first < item.rows && !call->collector.failed());
  await_shares(*call, item.request.wait_limit, 0);
  return call->collector.take();
}

void BatchScheduler::submit(const BatchItem& item, std::unique_ptr<Job> job,
                            DeferredCallbacks& callbacks) {
  const auto call = std::make_shared<Call>(*this, item, std::move(job));
  call->start_reading();
  call->job->future_state()->waits_in(call);
  std::int64_t first = 0;
  do {
    join(call, item, first, callbacks);
    first += config_.buckets.largest();
  } while (first < item.rows);
  call->finish_reading(callbacks);
}

bool BatchScheduler::cancel(Call& call, WaitOutcome outcome) {
  Lock held = lock();
  if (call.state != CallState::waiting || call.places.empty()) return false;
  Members members;
  members.reserve(call.places.size());
  call.state = CallState::gone;
  for (const auto& place : call.places) members.push_back(queue_.withdraw(place));
  held.unlock();
  fail_all(std::move(members), error_of(outcome));
  return true;
}

template <class Leaves>
BatchScheduler::Members BatchScheduler::withdraw_if(const Leaves& leaves) {
  return queue_.withdraw_if([&](const std::shared_ptr<Call>& call) {
    if (call->state == CallState::waiting && leaves(*call)) call->state = CallState::gone;
    return call->state == CallState::gone;
  });
}

void BatchScheduler::fail_all(Members members, const std::exception_ptr& error) {
  DeferredCallbacks callbacks;
  for (const auto& member : members) member.caller->accept({}, {.failure = error}, callbacks);
  members.clear();
}

void BatchScheduler::reject_pending(Lock& lock) {
  Members members = withdraw_if([](const Call& /*call*/) { return true; });
  lock.unlock();
  fail_all(std::move(members), closed_error());
}

Clock::time_point BatchScheduler::next_event() const {
  return std::min(queue_.next_due(), earliest_deadline_);
}

bool BatchScheduler::serve(Lock& lock, DrainMode mode) {
  const auto now = Clock::now();
  if (now >= earliest_deadline_) {
    earliest_deadline_ = kNever;
    Members expired = withdraw_if([&](const Call& call) {
      const auto deadline = call.wait_limit.deadline.value_or(kNever);
      if (deadline > now) earliest_deadline_ = std::min(earliest_deadline_, deadline);
      return deadline <= now;
    });
    unlock_and_wake(lock);
    fail_all(std::move(expired), error_of(WaitOutcome::timed_out));
    lock.lock();
    return true;
  }
  if (mode == DrainMode::when_due && !queue_.has_work()) return false;
  auto batch = queue_.start(mode == DrainMode::at_once ? kNever : now);
  if (!batch) return false;
  for (const auto& member : batch->members) member.caller->state = CallState::started;
  unlock_and_wake(lock);
  run_batch(*std::move(batch));
  lock.lock();
  return true;
}

void BatchScheduler::run_batch(Queue::PendingBatch batch) {
  BatchBuffer& buffers = *batch.buffers;
  for (int writers = buffers.writers; writers > 0; writers = buffers.writers)
    buffers.writers.wait(writers);
  buffers.batch.seal(batch.used);

  DeferredCallbacks callbacks;
  Members members;
  std::vector<RowRange> ranges;
  std::vector<std::stop_token> stops;
  members.reserve(batch.members.size());
  ranges.reserve(batch.members.size());
  stops.reserve(batch.members.size());
  const auto now = Clock::now();
  for (auto& member : std::exchange(batch.members, {})) {
    if (const auto failure = member.caller->why_unwritten()) {
      member.caller->accept({}, {.failure = failure}, callbacks);
      continue;
    }
    if (member.first == 0) runner_.note_start(member.caller->wait_limit, now);
    ranges.push_back({member.at, member.rows});
    stops.push_back(member.caller->wait_limit.stop);
    members.push_back(std::move(member));
  }
  auto slices = runner_.run(buffers.batch, ranges, stops);
  batch.buffers.reset();
  release_lane();
  for (std::size_t index = 0; index < members.size(); ++index) {
    const auto call = std::move(members[index].caller);
    call->accept({members[index].first, members[index].rows}, std::move(slices[index]), callbacks);
  }
}

}  // namespace ortlane
