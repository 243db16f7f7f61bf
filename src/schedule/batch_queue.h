#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/request.h"

namespace ortlane {

/// Decides which rows share a batch, and when each batch starts. It reads no clock and takes no
/// lock. Batches start in the order in which they were opened, once they are full or due, so no
/// shape starves. A `Slot` holds a batch's rows, and a `Caller` says whose they are.
template <class Slot, class Caller>
class BatchQueue {
 public:
  using Time = Clock::time_point;

  struct Member {
    Caller caller;
    std::int64_t first = 0;  ///< Among the caller's rows.
    std::int64_t rows = 0;
    std::int64_t at = 0;  ///< In the slot.
    bool left = false;  ///< It keeps its place until the batch starts, so that others keep theirs.
  };

  struct Forming {
    std::string key;
    std::size_t hash = 0;
    Slot slot;
    std::int64_t capacity = 0;
    std::vector<Member> members{};
    std::int64_t used = 0;  ///< Rows of the slot, with those of members that have left.
    std::size_t left = 0;
    Time due{};
  };

  /// Where a member waits. Valid until it leaves, or its batch starts.
  struct Place {
    std::list<Forming>::iterator batch;
    std::size_t index = 0;
  };

  BatchQueue(std::int64_t max_rows, std::chrono::nanoseconds max_delay, std::size_t lanes)
      : max_rows_(max_rows), max_delay_(max_delay), idle_lanes_(lanes) {}

  /// Takes a lane for a request that has nobody to wait behind and nothing to wait for.
  bool take_lane_for(std::int64_t rows) {
    if (!forming_.empty() || idle_lanes_ <= 0 || (max_delay_.count() > 0 && rows < max_rows_)) {
      return false;
    }
    --idle_lanes_;
    return true;
  }
  void release_lane() { ++idle_lanes_; }

  /// Puts the member in the oldest batch of that key with room, or in a new one of `capacity` from
  /// `make_slot`. A caller's later rows always open a batch, so that they never start before its
  /// first.
  template <class MakeSlot>
  Place join(const std::string& key, Member member, Time now, std::optional<Time> deadline,
             std::int64_t capacity, const MakeSlot& make_slot) {
    const std::size_t hash = std::hash<std::string>{}(key);
    auto batch = std::ranges::find_if(forming_, [&](const Forming& other) {
      return member.first == 0 && other.used + member.rows <= other.capacity &&
             other.hash == hash && other.key == key;
    });
    if (batch == forming_.end()) {
      batch = forming_.insert(
          batch, {.key = key, .hash = hash, .slot = make_slot(), .capacity = capacity});
      batch->due = now + max_delay_;
    }
    // Waiting for more rows must not use up a member's whole timeout.
    if (deadline) batch->due = std::min(batch->due, now + (*deadline - now) / 2);
    member.at = std::exchange(batch->used, batch->used + member.rows);
    batch->members.push_back(std::move(member));
    return {batch, batch->members.size() - 1};
  }

  /// Whether a batch waits and a lane is idle. The batch may not be due yet.
  bool has_work() const { return idle_lanes_ > 0 && !forming_.empty(); }

  /// Takes a lane, even if none is idle, and the oldest batch that is ready at `now`.
  std::optional<Forming> start(Time now) {
    const auto batch = std::ranges::find_if(forming_, [&](const Forming& other) {
      return other.used == other.capacity || other.due <= now;
    });
    if (batch == forming_.end()) return std::nullopt;
    std::list<Forming> taken;
    taken.splice(taken.end(), forming_, batch);
    --idle_lanes_;
    std::erase_if(batch->members, [](const Member& member) { return member.left; });
    return std::move(taken.front());
  }

  /// When time alone will let a batch start.
  Time next_due() const {
    if (!has_work()) return Time::max();
    return std::ranges::min_element(forming_, {}, &Forming::due)->due;
  }

  /// Takes out one member, whatever the queue's length. Its rows in the slot stay unused.
  Member withdraw(Place place) {
    Member member = leave(*place.batch, place.batch->members[place.index]);
    if (deserted(*place.batch)) forming_.erase(place.batch);
    return member;
  }

  /// Takes out the members whose callers `leaves` picks.
  template <class Leaves>
  std::vector<Member> withdraw_if(const Leaves& leaves) {
    std::vector<Member> gone;
    forming_.remove_if([&](Forming& batch) {
      for (Member& member : batch.members) {
        if (!member.left && leaves(member.caller)) gone.push_back(leave(batch, member));
      }
      return deserted(batch);
    });
    return gone;
  }

 private:
  static Member leave(Forming& batch, Member& member) {
    ++batch.left;
    return std::exchange(member, {.caller = {}, .left = true});
  }
  static bool deserted(const Forming& batch) { return batch.left == batch.members.size(); }

  std::int64_t max_rows_;
  std::chrono::nanoseconds max_delay_;
  std::ptrdiff_t idle_lanes_;
  std::list<Forming> forming_;
};

}  // namespace ortlane
