#include "arrays.h"
#include "call.h"
#include "dlpack.h"
#include "dropin.h"
#include "log.h"
#include "model.h"
#include "ortlane/runtime.h"
#include "requests.h"
#include "sequence.h"
#include "slot.h"
#include "text.h"
#include "values.h"

namespace ortlane::python {
namespace {

void translate_error(const std::exception_ptr& thrown, void* error_class) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& failure) {
    const nb::handle type(static_cast<PyObject*>(error_class));
    const nb::object error =
        type(to_str(to_string(failure.code())), to_str(failure.what()), failure.ort_status());
    PyErr_SetObject(type.ptr(), error.ptr());
  }
}

nb::list option_names() {
  nb::list names;
  for (const OptionInfo& option : option_list()) names.append(to_str(option.name));
  return names;
}

void bind(nb::module_& module) {
  nb::set_leak_warnings(false);  // Daemon threads and queued requests rightly outlive the module.
  import_numpy();
  watch_interpreter();
  nb::object error_class = nb::module_::import_("ortlane._error").attr("Error");
  nb::register_exception_translator(translate_error, error_class.release().ptr());

  bind_device_tensor(module);
  bind_call(module);
  bind_requests(module);
  bind_sequence(module);
  bind_slot(module);
  bind_model(module);
  bind_log(module);
  bind_dropin(module);
  module.attr("version") = to_str(version());
  module.def("option_names", option_names);
  module.def("add_package_folder",
             [](nb::handle folder) { add_package_folder(path_from_str(folder, "A folder")); });
  module.def("all_dense_arrays", all_dense_arrays, nb::arg("inputs").none());
  module.def("is_dense_array", is_dense_array);
  module.def("is_shareable", is_shareable);
  module.def("import_capsule", import_capsule, nb::arg("capsule").none(), nb::arg("for_writing"));
}

}  // namespace
}  // namespace ortlane::python

NB_MODULE(_core, module) { ortlane::python::bind(module); }
