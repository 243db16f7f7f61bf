#include "schedule/job.h"

#include "core/errors.h"
#include "schedule/gate.h"

namespace ortlane {
namespace {

template <class Throw>
std::exception_ptr thrown_by(const Throw& action) noexcept {
  try {
    action();
  } catch (...) {
    return std::current_exception();
  }
  return nullptr;
}

}  // namespace

std::exception_ptr current_error() noexcept { return thrown_by(rethrow_as_error); }
std::exception_ptr closed_error() noexcept { return thrown_by(throw_closed); }

std::exception_ptr error_of(WaitOutcome outcome) noexcept {
  return thrown_by([&] { check_wait_outcome(outcome); });
}

void DeferredCallbacks::settle(std::unique_ptr<Job> job, Result result) {
  const auto future_state = job->future_state();
  if (auto follow_up = job->follow_up()) follow_ups_.push_back(std::move(follow_up));
  FutureState::Outcome outcome;
  try {
    outcome = job->conclude(std::exchange(result, {}));
  } catch (const std::exception&) {
    outcome = current_error();
  }
  job.reset();
  future_state->settle(std::move(outcome));
  settled_.push_back(future_state);
}

DeferredCallbacks::~DeferredCallbacks() {
  // A follow-up may settle further jobs.
  for (; !follow_ups_.empty(); follow_ups_.pop_front()) {
    ignore_errors([&] { follow_ups_.front()(*this); });
  }
  for (auto& future_state : settled_) std::exchange(future_state, nullptr)->announce();
}

}  // namespace ortlane
