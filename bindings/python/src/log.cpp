#include "log.h"

#include <utility>

#include "ortlane/ortlane.h"

namespace ortlane::python {
namespace {

PyObject* log_receiver = nullptr;  // Guarded by the GIL.

}  // namespace

void bind_log(nanobind::module_& module) {
  module.def("forward_log", [](nanobind::callable receiver, ortlane_log_level least) {
    Py_XDECREF(std::exchange(log_receiver, receiver.release().ptr()));
    ortlane_error_free(ortlane_log_to_queue(least));
  });
}

// With no destructors: Python may end a daemon thread inside the call, and unwind it without the
// GIL.
void deliver_log() {
  if (log_receiver == nullptr || Py_IsInitialized() == 0) return;
  while (ortlane_log_record* record = ortlane_log_take()) {
    PyObject* type = nullptr;
    PyObject* value = nullptr;
    PyObject* traceback = nullptr;
    PyErr_Fetch(&type, &value, &traceback);
    PyObject* result =
        PyObject_CallFunction(log_receiver, "iss", record->level, record->source, record->message);
    ortlane_log_record_free(record);
    const bool interrupted =
        result == nullptr && PyErr_ExceptionMatches(PyExc_KeyboardInterrupt) != 0;
    if (result == nullptr && !interrupted) PyErr_WriteUnraisable(log_receiver);
    Py_XDECREF(result);
    PyErr_Restore(type, value, traceback);
    // Ctrl-C is for the program, so it is raised again once this call has returned.
    if (interrupted) return PyErr_SetInterrupt();
  }
}

}  // namespace ortlane::python
