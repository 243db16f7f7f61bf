#pragma once

#include "core/samples.h"
#include "core/shapes.h"
#include "ortlane/model.h"

namespace ortlane {

/// Calls `use` with generated inputs of these shapes.
template <class Use>
auto with_generated(const Signature& signature, const Shapes& shapes, const Use& use) {
  const auto generate = [&](std::int64_t max_integer) {
    Inputs inputs;
    for (const auto& [port, shape] : resolve_shapes(signature, shapes)) {
      inputs.emplace_back(port->name,
                          random_tensor(port->dtype, shape, inputs.size(), max_integer));
    }
    return inputs;
  };
  try {
    return use(generate(1));
  } catch (const Error& failure) {
    if (failure.ort_status() == 0) throw;
    return use(generate(0));  // An index of 1 may be out of range.
  }
}

}  // namespace ortlane
