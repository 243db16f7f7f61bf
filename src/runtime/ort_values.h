#pragma once

#include "ortlane/port.h"
#include "ortlane/value.h"
#include "runtime/ort.h"

namespace ortlane::ort {

/// Points at the tensor's memory. Strings are copied.
Owned<OrtValue> to_ort(const TensorView& tensor);
/// `port` gives an empty sequence its type.
Owned<OrtValue> to_ort(const Input& input, const Port& port);

/// Of a tensor at `location`. For strings, only the type and shape mean anything.
TensorView view_of(const OrtValue* value, Location location);

/// Takes over a value whose tensor is at `location`, without copying it. Strings are copied.
Value from_ort(Owned<OrtValue> value, Location location = {});

}  // namespace ortlane::ort
