#pragma once

#include <functional>
#include <memory>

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
/// The caller that tips the balance opens it with `open_another`, which gives null if there is no
/// room. `trim` closes all idle sessions but the first.
std::unique_ptr<Session> session_pool(std::unique_ptr<Session> first,
                                      std::function<std::unique_ptr<Session>()> open_another,
                                      PoolGrowth growth);

}  // namespace ortlane
