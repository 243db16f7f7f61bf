#include "input_files.h"

#include <algorithm>

#include "commands.h"
#include "core/text.h"
#include "io/image.h"
#include "io/numbers.h"
#include "io/tensor_file.h"

namespace ortlane {
namespace {

std::vector<Port> feeds_of(const Model& model) {
  std::vector<Port> ports = model.inputs();
  const auto& initializers = model.overridable_initializers();
  ports.insert(ports.end(), initializers.begin(), initializers.end());
  return ports;
}

/// For NAME=FILE: the file's only tensor, or the one that it calls NAME, or the alias.
io::OpenTensor pick(const Model& model, const std::vector<io::OpenTensor>& tensors,
                    const InputFile& file) {
  const std::string& name = file.name.value();
  if (find_port(model, name) == nullptr) {
    fail(kInvalid, "The model has no input {}. Its inputs are {}.", quote(name),
         list_names(model.inputs(), &Port::name));
  }
  auto found = tensors.size() == 1 ? tensors.begin()
                                   : std::ranges::find(tensors, name, &io::OpenTensor::name);
  if (found == tensors.end() && file.alias)
    found = std::ranges::find(tensors, *file.alias, &io::OpenTensor::name);
  if (found == tensors.end()) {
    fail(kInvalid, "{} has no tensor {}. Its tensors are {}.", quote(file.path), quote(name),
         list_names(tensors, &io::OpenTensor::name));
  }
  io::OpenTensor picked = *found;
  picked.name = name;
  return picked;
}

/// The file's tensors, each under the name of what it feeds.
std::vector<io::OpenTensor> open_file(const Model& model, const InputFile& file,
                                      io::Reading reading, std::vector<std::string>& notes) {
  auto tensors = io::open_tensor_file(file.path, reading);
  if (file.name) return {pick(model, tensors, file)};
  const std::string path = quote(file.path);
  for (io::OpenTensor& tensor : tensors) {
    std::string& name = tensor.name;
    if (find_port(model, name) != nullptr) continue;
    if (tensors.size() == 1 && model.inputs().size() == 1) {
      const std::string& only = model.inputs()[0].name;
      if (!name.empty()) {
        notes.push_back(format("{} in {} is taken as the model's only input, {}.", quote(name),
                               path, quote(only)));
      }
      name = only;
      continue;
    }
    fail(kInvalid, "{} {}. The model's inputs are {}: give each as -i NAME=FILE.", path,
         name.empty() ? "does not name its tensor"
                      : format("holds {}, which is no input", quote(name)),
         list_names(model.inputs(), &Port::name));
  }
  return tensors;
}

bool file_exists(const std::filesystem::path& path) {
  std::error_code error;
  return path == io::kStandardInput || std::filesystem::exists(path, error);
}

io::OpenTensor fit_image(const Model& model, const io::OpenTensor& image,
                         const InputFile& file) try {
  const Tensor pixels = io::pixels_for(*find_port(model, image.name), image.read_all());
  return {image.name, pixels.shape(), [pixels] { return Tensor(pixels); }};
} catch (const Error& error) {
  fail(error.code(), "Cannot feed the image {}. {}", quote(file.path), error.what());
}

}  // namespace

const Port* find_port(const Model& model, std::string_view name) {
  const Port* whole = nullptr;
  for (const auto* ports : {&model.inputs(), &model.overridable_initializers()}) {
    for (const auto& port : *ports) {
      if (port.name == name) return &port;
      if (io::is_part_of(port, name)) whole = &port;
    }
  }
  return whole;
}

InputFile parse_input_file(const Model& model, const std::string& argument) {
  std::vector<InputFile> readings{{std::nullopt, path_from_utf8(argument)}};
  for (auto at = argument.find('='); at != std::string::npos; at = argument.find('=', at + 1)) {
    readings.push_back({argument.substr(0, at), path_from_utf8(argument.substr(at + 1))});
  }
  const auto known = [&](const InputFile& file) {
    return file.name && find_port(model, *file.name) != nullptr;
  };
  const auto present = [](const InputFile& file) { return file_exists(file.path); };
  const auto works = [&](const InputFile& file) {
    return present(file) && (!file.name || known(file));
  };
  if (std::ranges::count_if(readings, works) > 1) {
    throw UsageError(format("-i {} can be read in two ways. Start the file's path with \"./\".",
                            quote(argument)));
  }
  // If no split works, the closest one gives the most useful error.
  auto found = std::ranges::find_if(readings, works);
  if (found == readings.end()) found = std::ranges::find_if(readings, known);
  if (found == readings.end()) found = std::ranges::find_if(readings, present);
  return found == readings.end() ? readings[0] : *found;
}

GivenTensors open_inputs(const Model& model, const std::vector<InputFile>& files,
                         io::Reading reading, std::vector<std::string>& notes) {
  if (std::ranges::count(files, std::filesystem::path(io::kStandardInput), &InputFile::path) > 1) {
    throw UsageError("-i names standard input twice. Send one .npz with every tensor, as -i -.");
  }
  GivenTensors given;
  for (const auto& file : files) {
    for (const auto& tensor : open_file(model, file, reading, notes)) {
      if (!given.emplace(tensor.name, tensor.is_image ? fit_image(model, tensor, file) : tensor)
               .second) {
        fail(kInvalid, "Input {} is given twice, the second time by {}.", quote(tensor.name),
             quote(file.path));
      }
    }
  }
  return given;
}

Tensor convert_input(const io::NamedTensor& given, DType dtype, std::vector<std::string>& notes) {
  if (given.tensor.dtype() == dtype) return given.tensor;
  const std::string_view from = given.from_text ? "JSON" : to_string(given.tensor.dtype());
  try {
    notes.push_back(
        format("Input {} is converted from {} to {}.", quote(given.name), from, to_string(dtype)));
    return io::convert(given, dtype);
  } catch (const Error& error) {
    fail(error.code(), "Input {} cannot be converted from {} to {}. {}", quote(given.name), from,
         to_string(dtype), error.what());
  }
}

Inputs read_inputs(const Model& model, GivenTensors unused, std::vector<std::string>& notes) {
  Inputs inputs;
  for (const auto& port : feeds_of(model)) {
    Value value = io::join_parts(port, [&](const std::string& name, DType dtype) {
      if (!unused.contains(name) || find_port(model, name)->name != port.name) {
        return std::optional<Tensor>();
      }
      const io::OpenTensor given = std::move(unused.extract(name).mapped());
      return std::optional(convert_input({name, given.read_all(), given.from_text}, dtype, notes));
    });
    if (value.kind() != Value::Kind::none) inputs.emplace_back(port.name, std::move(value));
  }
  if (!unused.empty()) {
    const std::string& name = unused.begin()->first;
    const Port& port = *find_port(model, name);
    fail(kInvalid,
         "{} is no part of input {}, a {}. Number a sequence's items NAME/0, NAME/1 and so on, "
         "and give a map as NAME/keys and NAME/values.",
         quote(name), quote(port.name), port.type);
  }
  return inputs;
}

Inputs read_input_files(const Model& model, const std::vector<std::string>& arguments,
                        std::vector<std::string>& notes) {
  std::vector<InputFile> files;
  for (const auto& argument : arguments) files.push_back(parse_input_file(model, argument));
  return read_inputs(model, open_inputs(model, files, io::Reading::at_once, notes), notes);
}

}  // namespace ortlane
