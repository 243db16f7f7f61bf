#include "ortlane/outline.h"

#include <algorithm>
#include <system_error>

#include "core/text.h"
#include "ir/op_info.h"
#include "onnx/data_file.h"
#include "onnx/file_kinds.h"
#include "onnx/graph_io.h"
#include "onnx/proto.h"

namespace ortlane::detail {
namespace {

constexpr proto::Field kDimensionDenotation = 3;

/// The IR keeps denotations unparsed.
void read_denotations(std::string_view input, std::set<std::string>& denotations) {
  const auto tensor = wire::bytes_of(wire::bytes_of(input, proto::kPortType), proto::kTypeTensor);
  for (wire::Reader axes(wire::bytes_of(tensor, proto::kTypeShape));
       const auto axis = axes.next();) {
    if (axis->is_bytes(proto::kShapeDimension))
      denotations.emplace(wire::bytes_of(axis->bytes, kDimensionDenotation));
  }
}

/// Whether the node writes to a KV cache's own memory, always or if an output is bound to that.
bool may_update_cache_in_place(const ir::Node& node) {
  const auto& [inputs, first_output, length_input] = ir::op_info(node.op).caches;
  return inputs.first < inputs.end && node.input(inputs.first) &&
         (!length_input || node.input(*length_input));
}

}  // namespace

std::optional<Outline> read_outline(const std::filesystem::path& path, std::string_view bytes,
                                    const std::filesystem::path& base_dir) try {
  const auto model =
      path.empty() ? std::make_shared<DataFile>(bytes) : std::make_shared<DataFile>(path);
  std::string start(std::min<std::uint64_t>(model->size(), kFileKindBytes), '\0');
  DataFile::Reader(*model).read(0, start.data(), start.size());
  if (is_ort_format(start)) return std::nullopt;

  Outline outline;
  if (!path.empty()) outline.files.insert(to_utf8(path));
  ModelFiles files(model, path, base_dir);
  const FindFile find_file = [&](const std::string& location) {
    auto file = files.find(location);
    outline.locations.insert(location);
    outline.files.insert(
        to_utf8((base_dir.empty() ? path.parent_path() : base_dir) / path_from_utf8(location)));
    return file;
  };
  const Structure structure = read_structure(model, 0, find_file, Subgraphs::lift_weights);
  const auto graph = onnx::try_import_graph(structure);
  if (!graph) return std::nullopt;
  outline.tensors.insert(structure.used_names.begin(), structure.used_names.end());
  for (const ir::Declaration& input : graph->main.inputs) {
    for (const Dimension& axis : input.shape.value_or(std::vector<Dimension>()))
      outline.dimension_names.insert(axis.name);
    for (const auto& [offset, size] : input.source) {
      read_denotations(std::string_view(structure.skeleton).substr(offset, size),
                       outline.denotations);
    }
  }
  for (auto* names : {&outline.tensors, &outline.dimension_names, &outline.denotations})
    names->erase("");
  for_each_node(*graph, [&](const ir::Node& node) {
    if (draws_random_numbers(node)) outline.random_node = describe(*graph, node);
    if (may_update_cache_in_place(node)) outline.cache_node = describe(*graph, node);
  });
  return outline;
} catch (const WeightError&) {
  throw;
} catch (const Error&) {
  return std::nullopt;
} catch (const std::system_error&) {
  return std::nullopt;
}

}  // namespace ortlane::detail
