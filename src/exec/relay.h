#pragma once

#include <memory>
#include <vector>

#include "exec/circuit.h"
#include "exec/porter.h"
#include "exec/runner.h"

namespace ortlane {

/// What runs one part of a circuit, and the porter of its device.
struct Leg {
  std::unique_ptr<Runner> runner;
  Porter porter;
};

/// Hands each request from one leg to the next, on the caller's thread. Values stay on a device
/// between its legs, and change devices by way of the host. Callers' tensors are `porter`'s.
std::unique_ptr<Runner> relay(const Circuit& circuit, std::vector<Leg> legs, Porter porter);

}  // namespace ortlane
