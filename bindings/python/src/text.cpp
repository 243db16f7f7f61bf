#include "text.h"

#include "ortlane/error.h"

namespace ortlane::python {

nb::str to_str(std::string_view text) {
  PyObject* decoded =
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "surrogateescape");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

std::string from_str(nb::handle text, std::string_view what) {
  if (nb::isinstance<nb::bytes>(text)) {
    const auto bytes = nb::borrow<nb::bytes>(text);
    return {bytes.c_str(), bytes.size()};
  }
  if (!nb::isinstance<nb::str>(text)) {
    throw Error(ErrorCode::invalid_argument,
                std::string(what) + " must be a str, not " + nb::inst_name(text).c_str() + ".");
  }
  Py_ssize_t size = 0;
  if (const char* utf8 = PyUnicode_AsUTF8AndSize(text.ptr(), &size)) {
    return {utf8, static_cast<std::size_t>(size)};
  }
  PyErr_Clear();
  return from_str(text.attr("encode")("utf-8", "surrogateescape"), what);
}

std::filesystem::path path_from_str(nb::handle text, std::string_view what) {
  const std::string bytes = from_str(text, what);
  if (bytes.find('\0') != std::string::npos) {
    throw Error(ErrorCode::invalid_argument, std::string(what) + " cannot hold a zero byte.");
  }
  return std::u8string(bytes.begin(), bytes.end());
}

}  // namespace ortlane::python
