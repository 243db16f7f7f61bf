#pragma once

#include <memory>
#include <optional>

#include "device/budget.h"
#include "runtime/session.h"

namespace ortlane {

/// Opens a session whose own allocations count in `budget`.
std::unique_ptr<Session> open_session(const Provider& provider, const Blueprint& blueprint,
                                      const std::shared_ptr<Budget>& budget,
                                      std::optional<StreamHandle> stream = {});

}  // namespace ortlane
