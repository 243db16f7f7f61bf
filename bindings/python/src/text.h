#pragma once

#include <nanobind/nanobind.h>

#include <filesystem>
#include <string>
#include <string_view>

namespace ortlane::python {

namespace nb = nanobind;

/// Bytes that are not UTF-8 become lone surrogates, as in `os.fsdecode`, and survive a round trip.
nb::str to_str(std::string_view text);

/// Takes a `str` or `bytes`. `what` starts the error for anything else.
std::string from_str(nb::handle text, std::string_view what);
/// The same for a path. Python encodes those as UTF-8 on Windows.
std::filesystem::path path_from_str(nb::handle text, std::string_view what);

}  // namespace ortlane::python
