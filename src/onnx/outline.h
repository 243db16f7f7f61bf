#pragma once

#include <set>
#include <string>
#include <string_view>

namespace ortlane {

/// What a `.onnx` file refers to, in all its subgraphs and functions.
struct Outline {
  std::set<std::string> external_files;           ///< As written: relative to the model's folder.
  std::set<std::string, std::less<>> used_names;  ///< Read by a node, or given as an output.
};

/// Copies no weights. Throws `invalid_model` for a damaged message.
Outline read_outline(std::string_view model);

/// Whether these first bytes are those of ONNX Runtime's own `.ort` format.
bool is_ort_format(std::string_view start);

/// What a file that starts with these bytes is and what to do, if it is a usual mistake for a
/// model. Otherwise empty.
std::string_view name_impostor(std::string_view start);

}  // namespace ortlane
