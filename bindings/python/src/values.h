#pragma once

#include <vector>

#include "device_tensor.h"
#include "ortlane/value.h"

// A value is *ready* when it is a dense array, a `DeviceTensor`, `None`, a list of ready values
// (a sequence) or a tuple of two dense arrays (a map). The Python layer makes the others ready.

namespace ortlane::python {

/// Whether `inputs` is a dict of dense arrays, which is the common call.
bool all_dense_arrays(nb::handle inputs);

/// Reads ready values, and holds them, since another thread may change the caller's dict.
class Reader {
 public:
  explicit Reader(const CallersStream& stream) : stream_(stream) {}

  Inputs inputs(const nb::dict& named);
  Tensor tensor(nb::handle object);

 private:
  Value value(nb::handle object);

  const CallersStream& stream_;
  std::vector<nb::object> held_;
};

nb::object to_python(const Value& value, const CallersStream& stream);

}  // namespace ortlane::python
