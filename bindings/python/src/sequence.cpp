#include "sequence.h"

#include "calling.h"
#include "text.h"

namespace ortlane::python {
namespace {

nb::dict state(const PySequence& self) {
  nb::dict named;
  for (const Input& part : without_gil([&] { return self->state(); })) {
    named[to_str(part.name())] = to_python(part.value(), {});
  }
  return named;
}

PySequence fork_of(const PySequence& self) {
  return PySequence(without_gil([&] { return self->fork(); }));
}

void reset(const PySequence& self, const nb::dict& named) {
  with_inputs(named, [&](const Inputs& inputs) { self->reset(inputs); });
}

}  // namespace

void bind_sequence(nb::module_& module) {
  nb::class_<PySequence>(module, "Sequence")
      .def("run", run<Sequence>)
      .def("submit", submit<Sequence>)
      .def("state", state)
      .def("fork", fork_of)
      .def("reset", reset)
      .def("close", [](const PySequence& self) { without_gil([&] { self->close(); }); });
}

}  // namespace ortlane::python
