#pragma once

#include "call.h"
#include "ortlane/future.h"

namespace ortlane::python {

/// A submitted request.
struct Request {
  Call call;  ///< Outlives the future, whose results use its stream when they are released.
  SlowToDestroy<Future> future;
};

void bind_requests(nb::module_& module);

}  // namespace ortlane::python
