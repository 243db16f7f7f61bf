#pragma once

#include <memory>

#include "runtime/session.h"
#include "support/sim_device.h"

namespace ortlane::testing {

/// Something that a real provider might do, and that rules out a graph.
enum class Quirk {
  none,
  waits_for_stream,
  downloads,
  uploads_from_stack,
  freezes_inputs,  ///< Its graph keeps the answer of the last eager run.
  cannot_save,     ///< The optimised graph cannot be saved, as when it is over 2 GB.
};

/// Runs models on the simulated device, with the real CPU provider as the kernel. Like the CUDA
/// provider, it frees scratch as soon as it has queued the work, uploads a table from pinned
/// memory, lets convolutions keep state for their last shape only, and makes library handles for
/// each thread that runs a session without a stream.
/// It wants an input on the host if its name is "shape" or "unused", and a weight if its name
/// starts with "host_".
std::unique_ptr<Provider> sim_provider(SimDevice& device, const Options& options,
                                       Quirk quirk = Quirk::none);

}  // namespace ortlane::testing
