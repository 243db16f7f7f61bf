#pragma once

// The option `seed`. ONNX Runtime's own seed is global to the process, so each node that draws
// random numbers gets a `seed` attribute instead, which gives its kernel a generator of its own.

#include <cstdint>
#include <optional>

#include "onnx/structure.h"

namespace ortlane::onnx {

/// Gives a seed of its own to each node of a model that draws random numbers and has none.
/// The seeds depend on `seed` and on the model. Returns whether the model draws, and does nothing
/// without a `seed`.
bool seed_random_nodes(Structure& structure, std::optional<std::uint64_t> seed);

/// The seed for one of several sessions of a model, which must not repeat each other's numbers.
/// Session 0 has `seed` itself.
std::optional<std::uint64_t> seed_for_session(std::optional<std::uint64_t> seed,
                                              std::uint64_t session);

}  // namespace ortlane::onnx
