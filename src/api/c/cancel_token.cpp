#include "api/c/call.h"

using namespace ortlane;
using namespace ortlane::c;

ortlane_error* ortlane_cancel_token_new(ortlane_cancel_token** out) {
  return produce(out, [] { return new ortlane_cancel_token; });
}

ortlane_error* ortlane_cancel_token_cancel(const ortlane_cancel_token* token) {
  // A copy, since a request's callback may free the caller's handle.
  return guard([&] { std::stop_source(required(token, "token").source).request_stop(); });
}

ortlane_error* ortlane_cancel_token_cancelled(const ortlane_cancel_token* token, bool* out) {
  return produce(out, [&] { return required(token, "token").source.stop_requested(); });
}

void ortlane_cancel_token_free(ortlane_cancel_token* token) { delete token; }
