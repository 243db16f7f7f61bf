#include "schedule/batch_line.h"

#include <algorithm>

#include "core/errors.h"
#include "schedule/gate.h"
#include "schedule/receiver.h"

namespace ortlane {
namespace {

// A slot has room for more rows than may come, so many shapes at once would hold far more memory
// than they use. Past this, slots are pageable on the host, and have no spare room on the device.
constexpr std::size_t kMaxSpareBytes = std::size_t{512} << 20U;
constexpr std::size_t kMaxSlotBytes = std::size_t{256} << 20U;
constexpr Clock::time_point kNever = Clock::time_point::max();

}  // namespace

struct BatchLine::Slot {
  Slot(const Packing& packing, const Parcel& like, std::int64_t capacity,
       std::atomic<std::size_t>& total_bytes)
      : batch(packing, like, packing.buckets.size_for(capacity),
              total_bytes + capacity * like.row_bytes <= kMaxSpareBytes ? Batch::Memory::pinned
                                                                        : Batch::Memory::pageable),
        total(total_bytes) {
    total += batch.size_bytes();
  }
  Slot(const Slot&) = delete;
  Slot& operator=(const Slot&) = delete;
  ~Slot() { total -= batch.size_bytes(); }

  Batch batch;
  std::atomic<std::size_t>& total;
  std::atomic<int> writers = 0;
};

/// One request, which is a member of one batch, or of several if it is too large for one.
struct BatchLine::Call {
  Call(const Packing& packing, const Parcel& parcel, std::unique_ptr<Job> submitted)
      : since(parcel.request.wait_limit.since),
        deadline(parcel.request.wait_limit.deadline),
        stop(parcel.request.wait_limit.stop),
        completion(submitted ? submitted->completion().get() : nullptr),
        receiver(packing, parcel),
        job(std::move(submitted)) {
    places.reserve(1 + parcel.rows / packing.buckets.largest());
  }

  /// Takes the share of one of its members. The thread must hold no lock.
  void accept(RowRange own, Share share, Aftermath& aftermath) {
    std::unique_lock lock(mutex);
    --pending;
    if (completion == nullptr || reading) {
      arrived.emplace_back(own, std::move(share));
      lock.unlock();
      return changed.notify_one();
    }
    for (const auto& [earlier, its] : std::exchange(arrived, {})) receiver.receive(earlier, its);
    receiver.receive(own, share);
    share = {};
    if (pending > 0) return;
    lock.unlock();
    Result result;
    try {
      result = receiver.take();
    } catch (const std::exception&) {
      result = current_error();
    }
    aftermath.settle(std::move(job), std::move(result));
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

  void finish_reading(Aftermath& aftermath) {
    std::unique_lock lock(mutex);
    reading = false;
    lock.unlock();
    accept({}, {}, aftermath);
  }

  void expect_share() {
    const std::lock_guard lock(mutex);
    ++pending;
  }

  const std::optional<Clock::time_point> since;
  const std::optional<Clock::time_point> deadline;
  const std::stop_token stop;
  const Completion* const completion;  ///< Null for a caller that waits.
  // These two are under the line's lock.
  Standing standing = Standing::waiting;  ///< Once one member has started, or left, so do all.
  std::vector<Queue::Place> places;       ///< Of its members, while it is waiting.

  std::mutex mutex;  ///< Guards the rest.
  /// Why some of its rows could not be written. A batch looks once its writers have finished.
  std::exception_ptr unwritten;
  std::condition_variable changed;
  std::size_t pending = 0;
  bool reading = false;
  std::vector<std::pair<RowRange, Share>> arrived;  ///< To be copied out.
  Receiver receiver;
  std::unique_ptr<Job> job;
};

// While one worker hands out a batch's results, another takes over its lane.
BatchLine::BatchLine(BatchRunner& runner, const Packing& packing,
                     std::chrono::nanoseconds max_delay, std::size_t lanes)
    : Crew(2 * lanes),
      runner_(runner),
      packing_(packing),
      lanes_(lanes),
      queue_(packing.buckets.largest(), max_delay, lanes) {}

std::unique_ptr<BatchLine, BatchLine::Release> BatchLine::take_lane_for(std::int64_t rows) {
  const Lock held = lock();
  return std::unique_ptr<BatchLine, Release>(queue_.take_lane_for(rows) ? this : nullptr);
}

void BatchLine::release_lane() noexcept {
  const Lock held = lock();
  queue_.release_lane();
  if (queue_.has_work()) ignore_errors([&] { call_worker(1); });
}

std::int64_t BatchLine::capacity_for(const Parcel& parcel, std::int64_t rows) const {
  rows = std::max<std::int64_t>(rows, 1);
  if (parcel.alone || (parcel.on_device && slot_bytes_ > kMaxSpareBytes)) return rows;
  const auto fitting = static_cast<std::int64_t>(kMaxSlotBytes / (parcel.row_bytes + 1));
  return std::max(rows, packing_.buckets.largest_within(fitting));
}

std::shared_ptr<BatchLine::Slot> BatchLine::enter_queue(const std::shared_ptr<Call>& call,
                                                        const Parcel& parcel,
                                                        Queue::Member& member) {
  const Lock held = lock();
  if (call->standing == Standing::gone) return nullptr;
  if (stopped() && call->standing != Standing::started) throw_closed();
  check_not_stopped(call->stop);
  if (!has_worker_) call_worker(1);
  has_worker_ = true;
  const std::int64_t capacity = capacity_for(parcel, member.rows);
  const auto place = queue_.join(parcel.key, member, Clock::now(), call->deadline, capacity, [&] {
    return std::make_shared<Slot>(packing_, parcel, capacity, slot_bytes_);
  });
  call->places.push_back(place);
  if (call->completion && call->standing == Standing::waiting) {
    ignore_errors([&] { cancellable_.emplace(call->completion, call.get()); });
  }
  const auto& batch = *place.batch;
  member.at = batch.members.back().at;
  ++batch.slot->writers;
  const bool news = member.at == 0 || batch.used == batch.capacity || call->deadline;
  const bool expires_first =
      call->completion && call->deadline.value_or(kNever) < earliest_deadline_;
  if (expires_first) earliest_deadline_ = *call->deadline;
  if ((news && queue_.has_work()) || expires_first) call_worker(1);
  return batch.slot;
}

void BatchLine::join(const std::shared_ptr<Call>& call, const Parcel& parcel, std::int64_t first,
                     Aftermath& aftermath) {
  Queue::Member member{call, first, std::min(parcel.rows - first, packing_.buckets.largest())};
  call->expect_share();
  std::shared_ptr<Slot> slot;
  try {
    slot = enter_queue(call, parcel, member);
  } catch (const std::exception&) {
    return call->accept({}, {.failure = current_error()}, aftermath);
  }
  if (!slot) return call->accept({}, {}, aftermath);
  try {
    slot->batch.write(parcel, {first, member.rows}, member.at);
  } catch (const std::exception&) {
    const std::lock_guard guard(call->mutex);
    call->unwritten = current_error();
  }
  if (--slot->writers == 0) slot->writers.notify_all();
  // The later rows of a call that had started may find the workers gone.
  Lock held = first > 0 ? lock() : Lock();
  if (held && stopped()) {
    held.unlock();
    drain();
  }
}

void BatchLine::await_shares(Call& call, const WaitLimit& wait_limit, std::size_t may_remain) {
  std::unique_lock guard(call.mutex);
  bool patient = false;
  while (call.pending > may_remain || !call.arrived.empty()) {
    const WaitOutcome outcome =
        wait_within_limit(guard, call.changed, patient ? WaitLimit() : wait_limit,
                          [&] { return !call.arrived.empty(); });
    const auto arrived = std::exchange(call.arrived, {});
    guard.unlock();
    for (const auto& [own, share] : arrived) call.receiver.receive(own, share);
    if (outcome != WaitOutcome::ready) {
      patient = true;
      Lock held = lock();
      Members members = withdraw(call);
      held.unlock();
      fail_all(std::move(members), error_of(outcome));
    }
    guard.lock();
  }
}

std::vector<Value> BatchLine::run(const Parcel& parcel) {
  const auto call = std::make_shared<Call>(packing_, parcel, nullptr);
  // A large request takes little memory, unless a result may overwrite rows that are still unread.
  const bool buffers = std::ranges::any_of(parcel.request.fetches, &Fetch::into);
  Aftermath aftermath;
  std::int64_t first = 0;
  do {
    join(call, parcel, first, aftermath);
    first += packing_.buckets.largest();
    if (first < parcel.rows && !buffers) await_shares(*call, parcel.request.wait_limit, 2 * lanes_);
  } while (first < parcel.rows && !call->receiver.failed());
  await_shares(*call, parcel.request.wait_limit, 0);
  return call->receiver.take();
}

void BatchLine::submit(const Parcel& parcel, std::unique_ptr<Job> job, Aftermath& aftermath) {
  job->completion()->waits_in(weak_from_this());
  const auto call = std::make_shared<Call>(packing_, parcel, std::move(job));
  call->start_reading();
  std::int64_t first = 0;
  do {
    join(call, parcel, first, aftermath);
    first += packing_.buckets.largest();
  } while (first < parcel.rows);
  call->finish_reading(aftermath);
}

void BatchLine::stop_waiting(Call& call, Standing now) {
  if (call.completion) cancellable_.erase(call.completion);
  call.standing = now;
}

BatchLine::Members BatchLine::withdraw(Call& call) {
  if (call.standing != Standing::waiting) return {};
  Members members;
  members.reserve(call.places.size());
  stop_waiting(call, Standing::gone);
  for (const auto& place : call.places) members.push_back(queue_.withdraw(place));
  return members;
}

template <class Leaves>
BatchLine::Members BatchLine::withdraw_if(const Leaves& leaves) {
  return queue_.withdraw_if([&](const std::shared_ptr<Call>& call) {
    if (call->standing == Standing::waiting && leaves(*call)) stop_waiting(*call, Standing::gone);
    return call->standing == Standing::gone;
  });
}

void BatchLine::fail_all(Members members, const std::exception_ptr& error) {
  Aftermath aftermath;
  for (const auto& member : members) member.caller->accept({}, {.failure = error}, aftermath);
  members.clear();
}

bool BatchLine::withdraw(const Completion& completion) {
  Lock held = lock();
  const auto found = cancellable_.find(&completion);
  if (found == cancellable_.end()) return false;
  Members members = withdraw(*found->second);
  held.unlock();
  fail_all(std::move(members), error_of(WaitOutcome::interrupted));
  return true;
}

void BatchLine::turn_away(Lock& lock) {
  Members members = withdraw_if([](const Call& /*call*/) { return true; });
  lock.unlock();
  fail_all(std::move(members), closed_error());
}

Clock::time_point BatchLine::next_event() const {
  return std::min(queue_.next_due(), earliest_deadline_);
}

bool BatchLine::serve(Lock& lock, Pace pace) {
  const auto now = Clock::now();
  if (now >= earliest_deadline_) {
    earliest_deadline_ = kNever;
    Members expired = withdraw_if([&](const Call& call) {
      const auto deadline = call.deadline.value_or(kNever);
      if (deadline > now) earliest_deadline_ = std::min(earliest_deadline_, deadline);
      return deadline <= now;
    });
    lock.unlock();
    fail_all(std::move(expired), error_of(WaitOutcome::timed_out));
    lock.lock();
    return true;
  }
  if (pace == Pace::when_due && !queue_.has_work()) return false;
  auto batch = queue_.start(pace == Pace::at_once ? kNever : now);
  if (!batch) return false;
  for (const auto& member : batch->members) stop_waiting(*member.caller, Standing::started);
  if (next_event() != kNever) ignore_errors([&] { call_worker(1); });
  lock.unlock();
  run_batch(*std::move(batch));
  lock.lock();
  return true;
}

void BatchLine::run_batch(Queue::Forming batch) {
  Slot& slot = *batch.slot;
  for (int writers = slot.writers; writers > 0; writers = slot.writers) slot.writers.wait(writers);
  slot.batch.seal(batch.used);

  Aftermath aftermath;
  Members members;
  std::vector<RowRange> ranges;
  std::vector<std::stop_token> stops;
  for (auto& member : std::exchange(batch.members, {})) {
    if (const auto failure = member.caller->why_unwritten()) {
      member.caller->accept({}, {.failure = failure}, aftermath);
      continue;
    }
    if (member.first == 0) runner_.note_wait(member.caller->since);
    ranges.push_back({member.at, member.rows});
    stops.push_back(member.caller->stop);
    members.push_back(std::move(member));
  }
  auto shares = runner_.run(slot.batch, ranges, stops);
  batch.slot.reset();
  release_lane();
  for (std::size_t index = 0; index < members.size(); ++index) {
    const auto call = std::move(members[index].caller);
    call->accept({members[index].first, members[index].rows}, std::move(shares[index]), aftermath);
  }
}

}  // namespace ortlane
