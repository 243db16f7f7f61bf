#include "cancel_token.h"

namespace ortlane::python {

CancelToken::CancelToken(const CancelToken* parent) {
  if (parent != nullptr) on_parent_.emplace(parent->token(), [this] { source_.request_stop(); });
}

void CancelToken::cancel() {
  without_gil([&] { source_.request_stop(); });
}

void bind_cancel_token(nb::module_& module) {
  nb::class_<CancelToken>(module, "CancelToken",
                          "Cancels the calls that get it as `cancel`, whether they wait or run.")
      .def(nb::init<const CancelToken*>(), nb::arg("parent") = nb::none())
      .def("cancel", &CancelToken::cancel)
      .def_prop_ro("cancelled",
                   [](const CancelToken& self) { return self.token().stop_requested(); });
}

}  // namespace ortlane::python
