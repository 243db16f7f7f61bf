#include "core/waiting.h"

#include "ortlane/error.h"

namespace ortlane {

void check_wait_outcome(WaitOutcome outcome) {
  if (outcome == WaitOutcome::timed_out) {
    throw Error(ErrorCode::timeout,
                "The request did not start within its timeout. Send fewer, or allow longer.");
  }
  if (outcome == WaitOutcome::interrupted) {
    throw Error(ErrorCode::cancelled, "The request was cancelled before it started.");
  }
}

}  // namespace ortlane
