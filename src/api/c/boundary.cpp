#include "api/c/boundary.h"

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <exception>
#include <new>
#include <thread>

#include "core/errors.h"
#include "core/text.h"
#include "ortlane/error.h"
#include "platform/lifetime.h"

namespace ortlane::c {
namespace {

// A visit counts itself and then looks for an exit, and an exit does the converse. So one of the
// two sees the other.
std::atomic<int> visits = 0;
std::atomic<std::thread::id> exiting_thread;
std::atomic<std::chrono::nanoseconds> longest_wait;

/// A forked child has the counts of its parent's threads, but not the threads.
const platform::Origin& origin() {
  static const platform::Origin first_asked;
  return first_asked;
}

void wait_for_visits() {
  std::thread::id nobody;
  if (origin().forked()) return;
  if (!exiting_thread.compare_exchange_strong(nobody, std::this_thread::get_id())) return;
  const auto start = std::chrono::steady_clock::now();
  while (visits > 0 && std::chrono::steady_clock::now() - start < longest_wait.load()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

bool count_visit() {
  ++visits;
  const std::thread::id exiting = exiting_thread;
  return exiting != std::thread::id() && exiting != std::this_thread::get_id();
}

}  // namespace

ActiveCall::ActiveCall() noexcept : late_(count_visit()) {}

ActiveCall::~ActiveCall() { --visits; }

void ActiveCall::refuse_if_late() const {
  if (late_) fail(ErrorCode::closed, "The process is exiting.");
}

}  // namespace ortlane::c

ortlane_error* ortlane_wait_at_exit(int64_t time_ns) {
  using namespace ortlane::c;
  return guard([&] {
    origin();
    longest_wait = std::chrono::nanoseconds(time_ns);
    ortlane::platform::set_exit_hook(ortlane::platform::ExitStep::wait_for_calls, wait_for_visits);
    // First, so that the workers are stopped once the calls have ended.
    ortlane::platform::watch_exit();
    // A long-lived process has used up the handlers that `watch_exit` allows itself.
    if (std::atexit(wait_for_visits) != 0) throw std::bad_alloc();
  });
}

using namespace ortlane;

static_assert(ORTLANE_INVALID_ARGUMENT == static_cast<int>(ErrorCode::invalid_argument));
static_assert(ORTLANE_RUNTIME == static_cast<int>(ErrorCode::runtime));

struct ortlane_error {
  ErrorCode code;
  int ort_status;
  const char* message;
  std::exception_ptr owner;  ///< Of the message.
};

namespace {

/// For when there is no memory to describe a failure. It is never destroyed.
ortlane_error* no_memory() {
  static union Immortal {
    ortlane_error error{ErrorCode::out_of_memory, 0, "The host is out of memory.", nullptr};
    ~Immortal() {}
  } immortal;
  return &immortal.error;
}

}  // namespace

ortlane_error* c::current_error() noexcept {
  try {
    try {
      rethrow_as_error();
    } catch (const Error& error) {
      return new ortlane_error{error.code(), error.ort_status(), error.what(),
                               std::current_exception()};
    } catch (const std::bad_alloc&) {
      throw;
    } catch (...) {
      return new ortlane_error{ErrorCode::runtime, 0, "An unknown exception was thrown.", nullptr};
    }
  } catch (const std::bad_alloc&) {
    return no_memory();
  }
}

void c::fail_null(const char* name) {
  fail(ErrorCode::invalid_argument, "`{}` must not be NULL.", name);
}

ortlane_code ortlane_error_code(const ortlane_error* error) {
  return error != nullptr ? static_cast<ortlane_code>(error->code) : ORTLANE_OK;
}

const char* ortlane_error_message(const ortlane_error* error) {
  return error != nullptr ? error->message : "";
}

int32_t ortlane_error_ort_status(const ortlane_error* error) {
  return error != nullptr ? error->ort_status : 0;
}

void ortlane_error_free(ortlane_error* error) {
  if (error != no_memory()) delete error;
}

const char* ortlane_code_name(ortlane_code code) {
  if (code < ORTLANE_OK || code > ORTLANE_RUNTIME) return nullptr;
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the names are literals
  return code == ORTLANE_OK ? "ok" : to_string(static_cast<ErrorCode>(code)).data();
}
