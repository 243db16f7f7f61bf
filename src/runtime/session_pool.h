#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "device/memory_budget.h"
#include "runtime/session.h"

namespace ortlane {

struct PoolGrowth {
  std::size_t max_sessions = 1;
  /// What opening a session is thought to cost, until the pool has opened one.
  Clock::duration cost{};
};

/// Lets any number of threads run a model, each on a session that it has to itself for the run.
/// Library handles then follow the sessions, and not the threads that call.
///
/// The pool gains a session when its callers together have waited for as long as opening one takes.
/// The caller whose wait reaches that sum opens it with `open_another`, which gives null if there
/// is no room. `trim` closes all idle sessions but the first.
std::unique_ptr<Session> session_pool(std::unique_ptr<Session> first,
                                      std::function<std::unique_ptr<Session>()> open_another,
                                      PoolGrowth growth);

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
