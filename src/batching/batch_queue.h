#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "core/request.h"

namespace ortlane {

/// Decides which rows share a batch, and when each batch starts. It reads no clock and takes no
/// lock. Batches start in the order in which they were opened, once they are full or due, so no
/// shape starves. `Buffers` holds a batch's rows, and a `Caller` says whose they are. Joining,
/// starting and withdrawing search indices, so they stay fast in a long queue.
///
/// A thread may submit calls faster than batches of a few rows can answer them, and it pays for
/// each batch that it opens. So while another batch runs, a batch that is still growing is *held*,
/// even beside an idle lane. Only a long run of calls counts as such a stream: a few callers that
/// each wait for an answer are served best by a lane each.
template <class Buffers, class Caller>
class BatchQueue {
 public:
  using Time = Clock::time_point;

  /// Submitted calls are a stream if this many have come without a pause. With fewer, callers
  /// that are limited by their answers' latency would be held too.
  static constexpr std::size_t kCallsInAStream = 128;
  /// About what it takes to wake a worker and launch a batch.
  static constexpr std::chrono::microseconds kPause{50};
  /// Ten times that cost, so a longer hold would gain little.
  static constexpr std::chrono::microseconds kLongestHold{500};

  struct Member {
    Caller caller;
    std::int64_t first = 0;  ///< Among the caller's rows.
    std::int64_t rows = 0;
    std::int64_t at = 0;     ///< The first row in the batch's buffers.
    bool submitted = false;  ///< Its caller does not wait for it, and so may add more rows.
    bool left = false;  ///< It keeps its place until the batch starts, so that others keep theirs.
  };

  struct PendingBatch {
    std::string key;
    std::uint64_t number = 0;  ///< Counts the batches that were opened before it.
    Buffers buffers;
    std::int64_t capacity = 0;
    std::vector<Member> members{};
    std::int64_t used =
        0;  ///< Rows of the buffers that are taken, with those of members that have left.
    std::size_t left = 0;
    Time due{};
    Time held_until{};  ///< Each call of a stream moves it on, up to `hold_limit`.
    Time hold_limit{};
  };

  /// Where a member waits. Valid until it leaves, or its batch starts.
  struct Place {
    std::list<PendingBatch>::iterator batch;
    std::size_t index = 0;
  };

  BatchQueue(std::int64_t max_rows, std::chrono::nanoseconds max_delay, std::size_t lanes)
      : max_rows_(max_rows), max_delay_(max_delay), lanes_(lanes), idle_lanes_(lanes) {}

  /// Takes a lane for a request that has nobody to wait behind and nothing to wait for. A step of a
  /// sequence whose state grows gets one only if all are idle: a launch reads all the weights,
  /// however few steps it has, so steps that come together should share one.
  bool take_lane_for(std::int64_t rows, bool is_step = false) {
    if (is_step && idle_lanes_ < lanes_) return false;
    if (!forming_.empty() || idle_lanes_ <= 0 || (max_delay_.count() > 0 && rows < max_rows_)) {
      return false;
    }
    --idle_lanes_;
    return true;
  }
  void release_lane() { ++idle_lanes_; }

  /// Puts the member in the oldest batch of that key with room, or in a new one of `capacity` from
  /// `make_buffers`. A caller's later rows always open a batch, so that they never start before its
  /// first.
  template <class MakeBuffers>
  Place join(const std::string& key, Member member, Time now, std::optional<Time> deadline,
             std::int64_t capacity, const MakeBuffers& make_buffers) {
    auto batch = member.first == 0 ? oldest_with_room(key, member.rows) : forming_.end();
    if (batch == forming_.end()) {
      batch = forming_.insert(
          batch,
          {.key = key, .number = opened_++, .buffers = make_buffers(), .capacity = capacity});
      batch->due = now + max_delay_;
      batch->hold_limit = max_delay_.count() > 0 ? now : now + kLongestHold;
      index(batch);
    }
    member.at = take_rows(*batch, member.rows);
    // Waiting for more rows must not use up a member's whole timeout.
    if (deadline) start_by(*batch, now + (*deadline - now) / 2);
    if (batch->used == batch->capacity) start_by(*batch, now);
    if (batch->due <= now) make_ready(batch);

    if (!member.submitted) batch->hold_limit = std::min(batch->hold_limit, now);
    const bool streams = member.submitted && continues_a_stream(now);
    batch->held_until = streams ? std::min(now + kPause, batch->hold_limit) : Time();
    batch->members.push_back(std::move(member));
    return {batch, batch->members.size() - 1};
  }

  /// A submitting thread was waking a worker until `time`. However long that took, it was no pause.
  void note_submitting_until(Time time) { last_submitted_ = std::max(last_submitted_, time); }

  /// Whether a batch waits and a lane is idle. The batch may not be due yet.
  bool has_work() const { return idle_lanes_ > 0 && !forming_.empty(); }

  /// Takes a lane, even if none is idle, and the oldest batch that is ready at `now`.
  std::optional<PendingBatch> start(Time now) {
    while (!by_due_.empty() && by_due_.begin()->first.first <= now) {
      make_ready(by_due_.begin()->second);
    }
    // It passes over only those that have grown within `kPause`, which are few.
    const auto oldest = std::ranges::find_if(
        ready_, [&](const auto& entry) { return start_time(*entry.second) <= now; });
    if (oldest == ready_.end()) return std::nullopt;
    const Position batch = oldest->second;
    unindex(batch);
    std::list<PendingBatch> taken;
    taken.splice(taken.end(), forming_, batch);
    --idle_lanes_;
    std::erase_if(batch->members, [](const Member& member) { return member.left; });
    return std::move(taken.front());
  }

  /// When time alone will let a batch start.
  Time next_due() const {
    if (!has_work()) return Time::max();
    Time next = by_due_.empty() ? Time::max() : by_due_.begin()->second->due;
    for (const auto& [number, batch] : ready_) {
      const Time start = start_time(*batch);
      next = std::min(next, start);
      if (start == batch->due || start <= last_submitted_) break;  // That time has come.
    }
    return next;
  }

  /// Takes out one member, whatever the queue's length. Its rows in the buffers stay unused.
  Member withdraw(Place place) {
    Member member = leave(*place.batch, place.batch->members[place.index]);
    if (deserted(*place.batch)) erase(place.batch);
    return member;
  }

  /// Takes out the members whose callers `leaves` picks.
  template <class Leaves>
  std::vector<Member> withdraw_if(const Leaves& leaves) {
    std::vector<Member> gone;
    for (auto next = forming_.begin(); next != forming_.end();) {
      const Position batch = next++;
      for (Member& member : batch->members) {
        if (!member.left && leaves(member.caller)) gone.push_back(leave(*batch, member));
      }
      if (deserted(*batch)) erase(batch);
    }
    return gone;
  }

 private:
  using Position = std::list<PendingBatch>::iterator;
  /// The batches of one key, by their free rows and then their number.
  using ByRoom = std::map<std::pair<std::int64_t, std::uint64_t>, Position>;

  Position oldest_with_room(const std::string& key, std::int64_t rows) {
    Position oldest = forming_.end();
    const auto found = by_key_.find(key);
    if (found == by_key_.end()) return oldest;
    const ByRoom& batches = found->second;
    for (auto at = batches.lower_bound({rows, 0}); at != batches.end();
         at = batches.lower_bound({at->first.first + 1, 0})) {
      if (oldest == forming_.end() || at->second->number < oldest->number) oldest = at->second;
    }
    return oldest;
  }

  /// Counts a submitted call.
  bool continues_a_stream(Time now) {
    if (now > std::exchange(last_submitted_, now) + kPause) submitted_since_pause_ = 0;
    return ++submitted_since_pause_ >= kCallsInAStream;
  }

  /// A batch is never held while the device has nothing else to do.
  Time start_time(const PendingBatch& batch) const {
    return idle_lanes_ < lanes_ ? std::max(batch.due, batch.held_until) : batch.due;
  }

  /// Gives an entry a new key, if `index` has it. That allocates nothing.
  template <class Index>
  static void rekey(Index& index, const Index::key_type& from, const Index::key_type& to) {
    if (auto entry = index.extract(from)) {
      entry.key() = to;
      index.insert(std::move(entry));
    }
  }

  /// Returns the first of the rows.
  std::int64_t take_rows(PendingBatch& batch, std::int64_t rows) {
    const std::int64_t room = batch.capacity - batch.used;
    rekey(by_key_.at(batch.key), {room, batch.number}, {room - rows, batch.number});
    return std::exchange(batch.used, batch.used + rows);
  }

  void start_by(PendingBatch& batch, Time time) {
    batch.hold_limit = std::min(batch.hold_limit, time);
    if (time >= batch.due) return;
    rekey(by_due_, {batch.due, batch.number}, {time, batch.number});
    batch.due = time;
  }

  void make_ready(Position batch) {
    ready_.try_emplace(batch->number, batch);
    by_due_.erase({batch->due, batch->number});
  }

  void index(Position batch) {
    by_key_[batch->key].emplace(std::pair(batch->capacity, batch->number), batch);
    by_due_.emplace(std::pair(batch->due, batch->number), batch);
  }

  void unindex(Position batch) {
    const auto same_key = by_key_.find(batch->key);
    same_key->second.erase({batch->capacity - batch->used, batch->number});
    if (same_key->second.empty()) by_key_.erase(same_key);
    ready_.erase(batch->number);
    by_due_.erase({batch->due, batch->number});
  }

  void erase(Position batch) {
    unindex(batch);
    forming_.erase(batch);
  }

  static Member leave(PendingBatch& batch, Member& member) {
    ++batch.left;
    return std::exchange(member, {.caller = {}, .left = true});
  }
  static bool deserted(const PendingBatch& batch) { return batch.left == batch.members.size(); }

  std::int64_t max_rows_;
  std::chrono::nanoseconds max_delay_;
  std::ptrdiff_t lanes_;
  std::ptrdiff_t idle_lanes_;
  Time last_submitted_{};
  std::size_t submitted_since_pause_ = 0;
  std::uint64_t opened_ = 0;
  std::list<PendingBatch> forming_;
  std::unordered_map<std::string, ByRoom> by_key_;
  // Each batch is in one of these two.
  std::map<std::uint64_t, Position> ready_;  ///< Known to be due, which a full one is.
  std::map<std::pair<Time, std::uint64_t>, Position> by_due_;
};

}  // namespace ortlane
