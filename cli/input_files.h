#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "ortlane/model.h"

namespace ortlane {

/// One `-i`.
struct InputFile {
  std::optional<std::string> name;
  std::filesystem::path path;
  std::optional<std::string> alias{};  ///< What else the file may call the tensor for `name`.
};

/// The port that a tensor of this name feeds. A port's own name comes before another's part.
const Port* find_port(const Model& model, std::string_view name);

/// Splits NAME=FILE. Either may hold a '=', so the model's names and the files that exist decide.
InputFile parse_input_file(const Model& model, const std::string& argument);

/// Reads the files and converts their tensors to the model's types. Adds what it did to `notes`.
Inputs read_inputs(const Model& model, const std::vector<InputFile>& files,
                   std::vector<std::string>& notes);

}  // namespace ortlane
