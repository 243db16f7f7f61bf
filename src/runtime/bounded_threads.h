#pragma once

#include <memory>

#include "device/memory_budget.h"
#include "runtime/session.h"

namespace ortlane {

/// Lets any thread call a device's session that has no stream of ours, while only a few threads
/// ever run it. ONNX Runtime makes library handles for each thread that runs such a session.
///
/// A thread that has shown that it lasts runs the session itself, while there is room for its
/// handles. Other threads hand their calls to workers. `handles` counts the session's own set and
/// that of the first thread, and a set takes `handle_bytes`.
std::unique_ptr<Session> with_bounded_threads(std::unique_ptr<Session> session,
                                              std::unique_ptr<HandleReservation> handles,
                                              std::shared_ptr<MemoryBudget> budget,
                                              std::size_t handle_bytes);

}  // namespace ortlane
