#include "core/waiting.h"

#include "ortlane/error.h"

namespace ortlane {

void check_waited(Waited outcome) {
  if (outcome == Waited::timed_out) {
    throw Error(ErrorCode::timeout,
                "The request did not start within its timeout. Send fewer, or allow longer.");
  }
  if (outcome == Waited::interrupted) {
    throw Error(ErrorCode::cancelled, "The request was cancelled before it started.");
  }
}

}  // namespace ortlane
