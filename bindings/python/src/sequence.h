#pragma once

#include "interpreter.h"
#include "ortlane/sequence.h"

namespace ortlane::python {

using PySequence = SlowToDestroy<Sequence>;

void bind_sequence(nb::module_& module);

}  // namespace ortlane::python
