#pragma once

#include <memory>

#include "runtime/ort.h"
#include "runtime/session.h"

namespace ortlane::ort {

/// Takes over a session that runs on `device`, or on the CPU if that is null.
std::unique_ptr<Session> adopt_session(Owned<OrtSession> session, Device* device);

}  // namespace ortlane::ort
