#pragma once

#include "compiler/backend.h"
#include "support/sim_device.h"

namespace ortlane::testing {

/// Runs each kernel of a program through the interpreter, as one kernel of the simulated device.
std::shared_ptr<const compiler::Backend> sim_backend(SimDevice& device);

}  // namespace ortlane::testing
