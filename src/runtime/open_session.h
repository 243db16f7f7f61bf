#pragma once

#include <memory>
#include <optional>

#include "device/memory_budget.h"
#include "runtime/session.h"

namespace ortlane {

/// Whether a model cannot do without a session. `memory_limit` leaves out the library handles of
/// such a session, up to what a plain session with one caller takes.
enum class Need { essential, optional };

/// Opens a session whose own allocations and library handles count in `budget`. With a stream it
/// is for one caller at a time, and optional. Without, any thread may run it: on a device, through
/// `with_bounded_threads`.
std::unique_ptr<Session> open_session(const Provider& provider, const SessionSpec& spec,
                                      const std::shared_ptr<MemoryBudget>& budget,
                                      std::optional<StreamHandle> stream = {});

/// For a `SessionSpec` on a device whose sessions share their weights: a session that any thread
/// may run. It is a `session_pool`, unless the model's nodes need a single session. `provider` must
/// outlive it.
std::unique_ptr<Session> open_for_eager_runs(const Provider& provider, const SessionSpec& spec,
                                             const std::shared_ptr<MemoryBudget>& budget,
                                             Need need);

}  // namespace ortlane
