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
