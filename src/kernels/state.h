#pragma once

// Moves the state of many sequences into a batch and out of it. Each sequence's state is a dense
// tensor of its own, where the device computes, with size 1 on `axis`.

#include <memory>

#include "exec/stage.h"

namespace ortlane {

/// Takes "addresses", uint64 [rows], and "shape", int64 [rank], which is one sequence's and is read
/// on the host. Gives the batch, of `port`'s type. An address of 0 gives zeros.
std::shared_ptr<Stage> gather_stage(const Port& port, int axis, Device* device);

/// Takes "values", then "addresses" and "shape" as above, and has no output. An address of 0 is
/// skipped. Values of any other shape fail with `invalid_argument` before anything is written.
std::shared_ptr<Stage> scatter_stage(const Port& port, int axis, Device* device);

}  // namespace ortlane
