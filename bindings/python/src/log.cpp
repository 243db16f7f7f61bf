#include "log.h"

#include <utility>

#include "ortlane/ortlane.h"

namespace ortlane::python {
namespace {

PyObject* log_receiver = nullptr;  // Guarded by the GIL, as is the next.
unsigned long main_thread = 0;

int raise_exception(void* pending) {
  auto* exception = static_cast<PyObject*>(pending);
  PyErr_SetObject(reinterpret_cast<PyObject*>(Py_TYPE(exception)), exception);
  Py_DECREF(exception);
  return -1;
}

/// The receiver is the first Python code after a call, so signal handlers run in it. What they
/// raise is for the program, and is raised again once the call has returned.
void pass_exception_on() {
  if (PyThread_get_thread_ident() != main_thread) return PyErr_WriteUnraisable(log_receiver);
  PyObject* type = nullptr;
  PyObject* value = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  Py_XDECREF(type);
  Py_XDECREF(traceback);
  if (Py_AddPendingCall(raise_exception, value) != 0) Py_DECREF(value);
}

}  // namespace

void bind_log(nanobind::module_& module) {
  module.def("forward_log", [](nanobind::callable receiver, ortlane_log_level least) {
    const auto threading = nanobind::module_::import_("threading");
    main_thread = nanobind::cast<unsigned long>(threading.attr("main_thread")().attr("ident"));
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
    const bool raised = result == nullptr;
    if (raised) pass_exception_on();
    Py_XDECREF(result);
    PyErr_Restore(type, value, traceback);
    if (raised) return;
  }
}

}  // namespace ortlane::python
