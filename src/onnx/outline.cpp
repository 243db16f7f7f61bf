#include "ortlane/outline.h"

#include <algorithm>
#include <map>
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

/// Finds a node that extends or updates a KV cache which the caller holds.
class CacheNodeFinder {
 public:
  explicit CacheNodeFinder(const ir::Graph& graph) : graph_(graph) {
    for_each_node(graph, [&](const ir::Node& node) {
      if (node.is("Identity Cast") && node.output())
        sources_[node.output()] = source_of(node.input(0));
    });
    find_in(graph.main);
    for (const auto& [name, function] : graph.functions) find_in(function.body);
  }

  const std::string& found() const { return found_; }

 private:
  void find_in(const ir::Block& block) {
    std::set<ir::ValueId> outputs;
    for (const ir::Declaration& output : block.outputs) outputs.insert(source_of(output.value));
    for (const ir::Node& node : block.nodes) {
      if (found_.empty() && updates_cache(node, outputs)) found_ = describe(graph_, node);
      for (const ir::Attribute& attribute : node.attributes) {
        for (const ir::Block& inner : attribute.blocks) find_in(inner);
      }
    }
  }

  /// The value that `id` is a copy or a cast of, or else `id`.
  ir::ValueId source_of(ir::ValueId id) const {
    const auto found = sources_.find(id);
    return found == sources_.end() ? id : found->second;
  }

  /// A function's parameter counts if it is named as an input of the model is.
  const ir::Declaration* input_of(ir::ValueId id) const {
    const auto& inputs = graph_.main.inputs;
    const auto found = std::ranges::find_if(inputs, [&](const ir::Declaration& input) {
      return graph_[input.value].name == graph_[source_of(id)].name;
    });
    return found == inputs.end() ? nullptr : &*found;
  }

  bool updates_cache(const ir::Node& node, const std::set<ir::ValueId>& outputs) const {
    if (has_trait(node, ir::kWritesToInputs)) return true;
    if (node.outputs.empty()) return false;
    const auto is_output = [&](ir::ValueId id) { return outputs.contains(id); };
    if (node.op.ends_with("Attention")) {  // The outputs after the first are the present cache.
      return std::ranges::any_of(node.inputs, [&](ir::ValueId id) { return input_of(id); }) &&
             std::any_of(node.outputs.begin() + 1, node.outputs.end(), is_output);
    }
    const ir::Declaration* past = is_output(node.output()) ? input_of(node.input(0)) : nullptr;
    if (past == nullptr || node.op != "Concat")
      return past != nullptr && node.op == "TensorScatter";
    const auto shape = past->shape.value_or(std::vector<Dimension>());
    std::int64_t axis = node.integer("axis", std::ssize(shape));
    if (axis < 0) axis += std::ssize(shape);
    return axis >= 0 && axis < std::ssize(shape) && shape[axis].size <= 0;
  }

  const ir::Graph& graph_;
  std::map<ir::ValueId, ir::ValueId> sources_;
  std::string found_;
};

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
  });
  outline.cache_node = CacheNodeFinder(*graph).found();
  return outline;
} catch (const WeightError&) {
  throw;
} catch (const Error&) {
  return std::nullopt;
} catch (const std::system_error&) {
  return std::nullopt;
}

}  // namespace ortlane::detail
