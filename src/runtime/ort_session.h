#pragma once

#include <memory>
#include <vector>

#include "runtime/ort.h"
#include "runtime/ort_custom_ops.h"
#include "runtime/session.h"
#include "runtime/session_options.h"

namespace ortlane::ort {

/// What a session uses in place.
struct Borrowed {
  std::unique_ptr<const CustomOps> nodes;
  std::vector<SharedWeight> weights;
};

/// Takes over a session that runs on `device`, or on the CPU if that is null.
std::unique_ptr<Session> adopt_session(Owned<OrtSession> session, Device* device,
                                       std::optional<StreamHandle> stream, Borrowed borrowed);

}  // namespace ortlane::ort
