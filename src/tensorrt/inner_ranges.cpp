#include "tensorrt/inner_ranges.h"

#include <algorithm>
#include <sstream>

#include "core/errors.h"
#include "core/samples.h"
#include "core/text.h"
#include "device/memory_scope.h"
#include "onnx/graph_io.h"
#include "runtime/open_session.h"
#include "weights/sources.h"

namespace ortlane::tensorrt {
namespace {

SessionSpec with_outputs(const Network& network, const std::vector<std::string>& tensors) {
  const ModelSource& source = network.spec.source;
  const Structure edited =
      onnx::with_edited_graph({std::string(source.bytes())}, [&](ir::Graph& graph) {
        for (const std::string& name : tensors) {
          const ir::ValueId id = graph.find(name);
          if (!id) fail(ErrorCode::unsupported, "The model has no tensor {}.", quote(name));
          if (!graph[id].is_output) graph.main.outputs.push_back({id});
        }
      });
  SessionSpec spec = network.spec;
  spec.source = source.rewritten(edited.skeleton, source.base_dir());
  return spec;
}

enum class Fill { samples, zeros };

std::vector<Value> run_at(Shape ShapeRange::* end, Fill fill, const Profile& profile,
                          Session& session, const std::vector<std::string>& tensors) {
  const Signature& signature = session.signature();
  Inputs inputs;
  for (std::size_t index = 0; index < signature.inputs.size(); ++index) {
    const Port& port = signature.inputs[index];
    if (port.kind != Value::Kind::tensor) continue;
    Shape shape;
    for (const auto& dimension : port.shape.value_or(std::vector<Dimension>())) {
      shape.push_back(dimension.size < 0 ? 1 : dimension.size);
    }
    if (profile.inputs.contains(index)) shape = profile.inputs.at(index).*end;
    inputs.emplace_back(port.name, fill == Fill::zeros ? zero_tensor(port.dtype, shape)
                                                       : generate_input({}, port.dtype, shape,
                                                                        index, {.min_integer = 1}));
  }
  const RunOptions wanted{.outputs = tensors};
  return session.run(check_request(signature, Location::cpu(), inputs, wanted));
}

Shape values_of(const Tensor& tensor) {
  if (tensor.dtype() == DType::int64) {
    const auto values = tensor.values<std::int64_t>();
    return {values.begin(), values.end()};
  }
  const auto values = tensor.values<std::int32_t>();
  return {values.begin(), values.end()};
}

/// Integers of a fixed length need no range, unless TensorRT takes them for a shape.
bool is_a_shape(const Port& port) {
  return (port.dtype == DType::int64 || port.dtype == DType::int32) && port.shape &&
         std::ranges::all_of(*port.shape, [](const Dimension& each) { return each.size >= 0; });
}

}  // namespace

std::vector<std::string> tensors_without_range(std::string_view error) {
  const auto at = error.find(kRangesWanted);
  if (at == std::string_view::npos) return {};
  error.remove_prefix(at + kRangesWanted.size());
  std::istringstream list{std::string(error.substr(0, error.find('\n')))};
  std::vector<std::string> names;
  for (std::string name; std::getline(list, name, ',');) names.push_back(name);
  return names;
}

NamedRanges measure_ranges(const std::vector<std::string>& tensors, const Profile& profile,
                           const Network& network, const Provider& provider,
                           const std::shared_ptr<MemoryBudget>& budget) {
  const auto session = open_session(provider, with_outputs(network, tensors), budget);
  const Signature& signature = session->signature();
  const DeviceGuard current(budget->device());
  const Scratch scratch{.budget = budget};
  const auto measure = [&](Shape ShapeRange::* end, Fill fill = Fill::samples) {
    const auto values =
        MemoryScope(scratch).run([&] { return run_at(end, fill, profile, *session, tensors); });
    std::vector<Shape> shapes;
    for (std::size_t index = 0; index < values.size(); ++index) {
      const Port& port = signature.outputs[find_output(signature, tensors[index])];
      const Tensor& tensor = values[index].tensor();
      shapes.push_back(is_a_shape(port) ? values_of(tensor) : tensor.shape());
    }
    return shapes;
  };
  const auto min = measure(&ShapeRange::min);
  const auto opt = measure(&ShapeRange::opt);
  const auto max = measure(&ShapeRange::max);
  auto on_zeros = max;
  ignore_errors([&] { on_zeros = measure(&ShapeRange::max, Fill::zeros); });
  NamedRanges ranges;
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    if (on_zeros[index] == max[index])
      ranges[tensors[index]] = {min[index], opt[index], max[index]};
  }
  return ranges;
}

}  // namespace ortlane::tensorrt
