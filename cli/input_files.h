#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "io/formats.h"
#include "io/tensor_file.h"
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

/// By the name of the input, or the part of one, that each feeds.
using GivenTensors = std::map<std::string, io::OpenTensor>;

// The functions below add a note to `notes` for each conversion or renaming.

GivenTensors open_inputs(const Model& model, const std::vector<InputFile>& files,
                         io::Reading reading, std::vector<std::string>& notes);
Tensor convert_input(const io::NamedTensor& given, DType dtype, std::vector<std::string>& notes);
/// Reads the tensors whole, and converts them to the model's types.
Inputs read_inputs(const Model& model, GivenTensors unused, std::vector<std::string>& notes);
/// Parses each `-i` argument, opens its file, and reads and converts its tensors.
Inputs read_input_files(const Model& model, const std::vector<std::string>& arguments,
                        std::vector<std::string>& notes);

}  // namespace ortlane
