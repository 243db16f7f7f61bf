#include "ortlane/outline.h"

#include <algorithm>
#include <map>
#include <system_error>

#include "onnx/capture_rules.h"
#include "onnx/file_kinds.h"
#include "onnx/graph.h"
#include "onnx/locations.h"
#include "onnx/messages.h"
#include "onnx/proto.h"
#include "onnx/structure.h"

namespace ortlane::detail {
namespace {

constexpr proto::Field kDimensionDenotation = 3;

/// Fills an outline from a model's inputs and nodes.
class OutlineReader {
 public:
  explicit OutlineReader(Outline& outline) : outline_(outline) {}

  void read_inputs(std::string_view skeleton) {
    for (wire::Reader model(skeleton); const auto graph = model.next();) {
      if (graph->number != proto::kModelGraph) continue;
      for (wire::Reader fields(graph->bytes); const auto field = fields.next();) {
        if (field->number == proto::kGraphInput) read_input(field->bytes);
      }
    }
  }

  void read_nodes(const onnx::Graph& graph) {
    for (const onnx::Node& node : graph.nodes) {
      const bool passes_on = node.op == "Identity" || node.op == "Cast";
      if (passes_on && !node.inputs.empty() && !node.outputs.empty()) {
        sources_[node.outputs[0]] = source_of(node.inputs[0]);
      }
    }
    std::set<std::string> outputs;
    for (const std::string& name : graph.outputs) outputs.insert(source_of(name));
    for (const onnx::Node& node : graph.nodes) {
      if (draws_numbers(node)) outline_.random_node = onnx::describe(node);
      if (outline_.cache_node.empty() && updates_cache(node, outputs)) {
        outline_.cache_node = onnx::describe(node);
      }
      for (const onnx::Attribute& attribute : node.attributes) {
        if (attribute.graph) read_nodes(*attribute.graph);
      }
    }
  }

 private:
  void read_input(std::string_view message) {
    const auto tensor =
        onnx::bytes_of(onnx::bytes_of(message, proto::kPortType), proto::kTypeTensor);
    std::vector<bool>& open = open_axes_[std::string(onnx::bytes_of(message, proto::kPortName))];
    for (wire::Reader axes(onnx::bytes_of(tensor, proto::kTypeShape));
         const auto axis = axes.next();) {
      if (axis->number != proto::kShapeDimension) continue;
      const auto name = onnx::bytes_of(axis->bytes, proto::kDimensionName);
      const auto denotation = onnx::bytes_of(axis->bytes, kDimensionDenotation);
      if (!name.empty()) outline_.dimension_names.emplace(name);
      if (!denotation.empty()) outline_.denotations.emplace(denotation);
      const auto size = onnx::integer_of(axis->bytes, proto::kDimensionSize);
      open.push_back(static_cast<std::int64_t>(size) <= 0);
    }
  }

  /// The tensor that `name` is a copy or a cast of, or else `name`.
  std::string source_of(const std::string& name) const {
    const auto found = sources_.find(name);
    return found == sources_.end() ? name : found->second;
  }

  static bool draws_numbers(const onnx::Node& node) {
    // Without its third input, training_mode, a Dropout passes its input on.
    if (node.op == "Dropout") return node.inputs.size() > 2 && !node.inputs[2].empty();
    return is_random(node.op.substr(node.op.rfind('.') + 1));
  }

  bool updates_cache(const onnx::Node& node, const std::set<std::string>& outputs) const {
    if (node.op == "com.microsoft.PagedAttention") return true;  // It writes to its inputs.
    if (node.inputs.empty() || node.outputs.empty()) return false;
    const auto is_input = [&](const auto& name) { return open_axes_.contains(source_of(name)); };
    const auto is_output = [&](const auto& name) { return outputs.contains(name); };
    if (node.op.ends_with("Attention")) {  // The outputs after the first are the present cache.
      return std::ranges::any_of(node.inputs, is_input) &&
             std::any_of(node.outputs.begin() + 1, node.outputs.end(), is_output);
    }
    if (!is_input(node.inputs[0]) || !is_output(node.outputs[0])) return false;
    return node.op == "TensorScatter" || (node.op == "Concat" && joins_on_open_axis(node));
  }

  bool joins_on_open_axis(const onnx::Node& node) const {
    const auto* given = onnx::find_attribute(node.attributes, "axis");
    if (given == nullptr || !given->value || given->value->elements.empty()) return false;
    const std::vector<bool>& open = open_axes_.at(source_of(node.inputs[0]));
    std::int64_t axis = given->value->elements[0].value_or(0);
    if (axis < 0) axis += std::ssize(open);
    return axis >= 0 && axis < std::ssize(open) && open[static_cast<std::size_t>(axis)];
  }

  Outline& outline_;
  std::map<std::string, std::vector<bool>> open_axes_;  ///< Of each input of the model.
  std::map<std::string, std::string> sources_;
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
  if (!path.empty()) outline.files.insert(path.string());
  Locations locations(path, base_dir);
  const FindFile find_file = [&](const std::string& location) {
    auto file = locations.find(location);
    outline.locations.insert(location);
    outline.files.insert(((base_dir.empty() ? path.parent_path() : base_dir) / location).string());
    return file;
  };
  const Structure structure = read_structure(model, 0, find_file, Subgraphs::lift_weights);
  const auto graph = onnx::read_graph(structure);
  if (!graph) return std::nullopt;
  outline.tensors.insert(structure.used_names.begin(), structure.used_names.end());
  outline.tensors.erase("");
  OutlineReader reader(outline);
  reader.read_inputs(structure.skeleton);
  reader.read_nodes(graph->main);
  for (const auto& [name, function] : graph->functions) reader.read_nodes(function.body);
  return outline;
} catch (const WeightError&) {
  throw;
} catch (const Error&) {
  return std::nullopt;
} catch (const std::system_error&) {
  return std::nullopt;
}

}  // namespace ortlane::detail
