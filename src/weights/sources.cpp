#include "weights/sources.h"

#include <algorithm>
#include <set>

#include "core/shapes.h"
#include "io/numbers.h"
#include "onnx/graph_io.h"
#include "platform/folders.h"

namespace ortlane {
namespace {

Shape shape_for(const Port& input, const Tensor& value) {
  if (!input.shape) return value.shape();
  // A lone number may be written as a scalar or as a list, whatever the model declares.
  const bool lone = value.size() == 1 && value.shape().size() <= 1;
  Shape shape = lone ? Shape(input.shape->size(), 1) : value.shape();
  if (!takes_shape(input, shape)) {
    fail(kInvalid, "The constant {} must be {} but has the shape {}.", quote(input.name),
         describe(input), describe(value.shape()));
  }
  return shape;
}

Tensor converted(const Port& input, const Tensor& value) try {
  return io::convert({.name = {}, .tensor = value}, input.dtype);
} catch (const Error& failure) {
  fail(kInvalid, "The constant {} must be {}. {}", quote(input.name), describe(input),
       failure.what());
}

}  // namespace

Tensor constant_for(const Port& input, const Tensor& value) {
  if (input.kind != Value::Kind::tensor || bit_width(input.dtype) == 0) {
    fail(kInvalid, "Input {} is not a tensor, so it cannot be a constant.", quote(input.name));
  }
  if (value.dtype() == DType::undefined) {
    fail(kInvalid, "The constant {} has no value. Give it {}.", quote(input.name), describe(input));
  }
  if (!value.location().on_host()) {
    fail(kInvalid, "The constant {} is on {}. Give it as a host tensor.", quote(input.name),
         to_string(value.location()));
  }
  const Shape shape = shape_for(input, value);
  const Tensor typed = converted(input, value);
  return {TensorView(typed.data(), typed.dtype(), shape), typed.storage()};
}

void fix_constants(Structure& structure, const Constants& constants) {
  if (constants.empty()) return;
  structure = onnx::with_edited_graph(structure, [&](ir::Graph& graph) {
    std::vector<ir::Declaration>& inputs = graph.main.inputs;
    const auto name_of = [&](const ir::Declaration& input) { return graph[input.value].name; };
    for (const auto& [name, value] : constants) {
      const auto input = std::ranges::find(inputs, name, name_of);
      if (input == inputs.end()) {
        fail(kInvalid, "The constant {} is no input of the model. Its inputs: {}.", quote(name),
             list_names(inputs, name_of));
      }
      const Port port{.name = name, .type = {}, .dtype = input->dtype, .shape = input->shape};
      std::optional<ir::Constant>& initializer = graph[input->value].initializer;
      if (!initializer) graph.main.initializers.push_back(input->value);
      initializer = ir::Constant::of(constant_for(port, value));
    }
    std::erase_if(inputs, [&](const auto& input) { return constants.contains(name_of(input)); });
  });
}

ParsedModel parse_model(const ModelSource& source, Subgraphs subgraphs) {
  ParsedModel parsed;
  ModelFiles& files = source.files();
  parsed.files.push_back(files.model());
  std::set<const DataFile*> known;
  const FindFile find_file = [&](const std::string& location) {
    auto file = files.find(location);
    if (known.insert(file.get()).second) parsed.files.push_back(file);
    return file;
  };
  parsed.structure = read_structure(files.model(), 0, find_file, subgraphs);
  return parsed;
}

bool can_read_files(const Structure& structure) {
  return std::ranges::all_of(structure.weights, [&](const Weight& weight) {
    const std::filesystem::path& file = weight.file->path();
    return !file.empty() && file.root_path() == structure.weights.front().file->path().root_path();
  });
}

ModelSource reading_files(const ModelSource& source, const Structure& structure) {
  if (structure.weights.empty()) return without_files(source, structure);
  // ONNX Runtime refuses absolute locations and links, and `ModelFiles` has done the checking.
  const auto from_root = [](const Weight& weight) {
    return external_data(to_utf8(weight.file->path().relative_path()), weight.offset, weight.bytes);
  };
  return source.rewritten(structure.assemble(from_root),
                          structure.weights.front().file->path().root_path());
}

ModelSource without_files(const ModelSource& source, const Structure& structure) {
  // ONNX Runtime wants the file to exist, though it does not open it. If it ever does, it fails.
  const std::filesystem::path file = platform::unreadable_file();
  const auto nowhere = [name = to_utf8(file.filename())](const Weight& weight) {
    return external_data(name, 0, weight.bytes);
  };
  return source.rewritten(structure.assemble(nowhere), file.parent_path());
}

}  // namespace ortlane
