#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>

#include "api/c/call.h"

using namespace ortlane;
using namespace ortlane::c;

namespace {

const Future& to_future(const ortlane_future* future) { return required(future, "future").future; }

}  // namespace

ortlane_error* ortlane_future_get(const ortlane_future* future, ortlane_outputs** out) {
  if (out != nullptr) *out = nullptr;
  return guard([&] { hand_over(to_future(future).get(), out); });
}

ortlane_error* ortlane_future_done(const ortlane_future* future, bool* done) {
  return produce(done, [&] { return to_future(future).done(); });
}

ortlane_error* ortlane_future_wait_for(const ortlane_future* future, int64_t time_ns, bool* done) {
  return produce(done,
                 [&] { return to_future(future).wait_for(std::chrono::nanoseconds(time_ns)); });
}

ortlane_error* ortlane_future_cancel(const ortlane_future* future, bool* cancelled) {
  return produce(cancelled, [&] { return to_future(future).cancel(); });
}

ortlane_error* ortlane_future_on_done(const ortlane_future* future, ortlane_done_callback callback,
                                      void* context) {
  return guard([&] {
    if (callback == nullptr) fail_null("callback");
    // A copy, since the callback may run at once and free the caller's handle.
    Future(to_future(future)).on_done([=](const Future& finished) {
      const ortlane_future borrowed{finished};
      callback(context, &borrowed);
    });
  });
}

void ortlane_future_free(ortlane_future* future) { destroy(future); }

namespace ortlane::c {

class TagQueue {
 public:
  void push(std::uint64_t tag) {
    const std::lock_guard lock(mutex_);
    tags_.push_back(tag);
    arrived_.notify_all();
  }

  std::size_t take(std::chrono::nanoseconds time, std::span<std::uint64_t> room) {
    // A wait of years is no limit, and would overflow the clock.
    constexpr std::chrono::nanoseconds kForEver = std::chrono::years(100);
    if (time.count() < 0 || time > kForEver) time = kForEver;
    std::unique_lock lock(mutex_);
    arrived_.wait_for(lock, time, [&] { return !tags_.empty(); });
    const std::size_t count = std::min(room.size(), tags_.size());
    std::copy_n(tags_.begin(), count, room.begin());
    tags_.erase(tags_.begin(), tags_.begin() + static_cast<std::ptrdiff_t>(count));
    return count;
  }

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::deque<std::uint64_t> tags_;
};

}  // namespace ortlane::c

struct ortlane_completions {
  std::shared_ptr<TagQueue> queue = std::make_shared<TagQueue>();
};

ortlane_error* ortlane_completions_new(ortlane_completions** out) {
  return produce(out, [] { return new ortlane_completions; });
}

ortlane_error* ortlane_future_notify(const ortlane_future* future,
                                     const ortlane_completions* completions, uint64_t tag) {
  return guard([&] {
    const auto& queue = required(completions, "completions").queue;
    required(future, "future").future.on_done([queue, tag](const Future&) { queue->push(tag); });
  });
}

ortlane_error* ortlane_completions_wait(const ortlane_completions* completions, int64_t time_ns,
                                        uint64_t* tags, size_t capacity, size_t* count) {
  return produce(count, [&] {
    return required(completions, "completions")
        .queue->take(std::chrono::nanoseconds(time_ns), array(tags, capacity, "tags"));
  });
}

void ortlane_completions_free(ortlane_completions* completions) { delete completions; }
