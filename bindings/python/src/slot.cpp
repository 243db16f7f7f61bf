#include "slot.h"

#include <nanobind/stl/optional.h>

#include "arrays.h"
#include "call.h"
#include "packing.h"
#include "requests.h"
#include "text.h"

namespace ortlane::python {
namespace {

using namespace nb::literals;
using Rows = std::optional<std::int64_t>;

nb::dict slot_views(const PySlot& self) {
  nb::dict views;
  for (const Input& input : self->inputs()) {
    const DType dtype = input.tensor().dtype();
    if (dtype == DType::string || is_packed(dtype)) {
      throw Error(ErrorCode::unsupported,
                  "Input \"" + input.name() + "\" is " + std::string(to_string(dtype)) +
                      ", which NumPy cannot fill in place. Use run instead of a slot.");
    }
    views[to_str(input.name())] = array_from_tensor(input.value().tensor());
  }
  return views;
}

nb::dict run_slot(const PySlot& self, const Call& call, Rows rows) {
  return call.results(
      call.perform([&](const RunOptions& options) { return self->run(rows, options); }));
}

Request submit_slot(const PySlot& self, const Call& call, Rows rows) {
  const auto submit_rows = [&](const RunOptions& options) { return self->submit(rows, options); };
  return {call, SlowToDestroy(call.for_submit().perform(submit_rows))};
}

}  // namespace

void bind_slot(nb::module_& module) {
  nb::class_<PySlot>(module, "Slot")
      .def("views", slot_views)
      .def("run", run_slot, "call"_a, "rows"_a.none())
      .def("submit", submit_slot, "call"_a, "rows"_a.none());
}

}  // namespace ortlane::python
