#pragma once

// Passes a dict of ready values to the library, which works on them without the GIL.

#include "requests.h"
#include "values.h"

namespace ortlane::python {

/// For a `work` that takes the inputs and a call's options.
template <class Work>
auto call_with(const nb::dict& named, const Call& call, const Work& work) {
  Reader reader(call.stream);
  const Inputs inputs = reader.inputs(named);
  return call.perform([&](const RunOptions& options) { return work(inputs, options); });
}

/// For a `work` that takes only the inputs.
template <class Work>
auto with_inputs(const nb::dict& named, const Work& work) {
  return call_with(named, Call(),
                   [&](const Inputs& inputs, const RunOptions&) { return work(inputs); });
}

/// `Target` is `Model` or `Sequence`.
template <class Target>
nb::dict run(const SlowToDestroy<Target>& self, const nb::dict& named, const Call& call) {
  return call.results(call_with(named, call, [&](const Inputs& inputs, const RunOptions& options) {
    return self->run(inputs, options);
  }));
}

template <class Target>
Request submit(const SlowToDestroy<Target>& self, const nb::dict& named, const Call& call) {
  const auto enqueue = [&](const Inputs& inputs, const RunOptions& options) {
    return self->submit(inputs, options);
  };
  return {call, SlowToDestroy(call_with(named, call.for_submit(), enqueue))};
}

}  // namespace ortlane::python
