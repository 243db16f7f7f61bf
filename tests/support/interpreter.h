#pragma once

// Runs a compiled program on the host, so that lowering and the passes are checked without a GPU.

#include "compiler/backend.h"

namespace ortlane::testing {

/// Gives the host's address of a tensor.
/// A kernel may or may not compute the iterations that its loops do not need.
enum class Unneeded { skipped, computed };

using FindTensor = std::function<void*(compiler::TensorId)>;

/// A load outside its tensor gives NaN or a large integer, and a store outside its tensor throws.
void interpret(const compiler::Program& program, const compiler::Kernel& kernel,
               const FindTensor& find, Unneeded unneeded = Unneeded::skipped);

}  // namespace ortlane::testing
