#pragma once

#include "interpreter.h"
#include "ortlane/slot.h"

namespace ortlane::python {

using PySlot = SlowToDestroy<Slot>;

void bind_slot(nb::module_& module);

}  // namespace ortlane::python
