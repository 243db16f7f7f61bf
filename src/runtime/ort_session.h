#pragma once

#include <memory>
#include <vector>

#include "runtime/ort.h"
#include "runtime/session.h"
#include "runtime/session_options.h"

namespace ortlane::ort {

/// Takes over a session that runs on `device`, or on the CPU if that is null, and the weights
/// that it uses in place.
std::unique_ptr<Session> adopt_session(Owned<OrtSession> session, Device* device,
                                       std::vector<SharedWeight> shared_weights);

}  // namespace ortlane::ort
