#include "tensorrt/inner_ranges.h"

#include <algorithm>
#include <sstream>

#include "core/text.h"
#include "device/memory_scope.h"
#include "onnx/wire.h"
#include "rows/trial.h"
#include "weights/sources.h"

namespace ortlane::tensorrt {
namespace {

Blueprint with_outputs(const Network& network, const std::vector<std::string>& tensors) {
  std::string graph;
  for (const auto& name : tensors) {
    if (std::ranges::count(network.scout->signature().outputs, name, &Port::name) > 0) continue;
    graph += wire::bytes_field(12, wire::bytes_field(1, name));
  }
  Blueprint blueprint = network.blueprint;
  const ModelSource& source = network.blueprint.source;
  // A second graph is merged into the first.
  blueprint.source = source.rewritten(std::string(source.bytes()) + wire::bytes_field(7, graph),
                                      source.base_dir());
  return blueprint;
}

std::vector<Value> run_at(Shape ShapeRange::* end, const Profile& profile, Session& session,
                          const std::vector<std::string>& tensors) {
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
    inputs.emplace_back(port.name, rows::plain_sample(port.dtype, std::move(shape), index));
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

ShapeRange range_between(const Tensor& min, const Tensor& opt, const Tensor& max) {
  // A list of integers of one length needs no range, unless TensorRT takes it for a shape.
  const bool is_shape = (min.dtype() == DType::int64 || min.dtype() == DType::int32) &&
                        min.shape().size() <= 1 && min.shape() == max.shape() &&
                        values_of(min) != values_of(max);
  if (is_shape) return {values_of(min), values_of(opt), values_of(max)};
  return {min.shape(), opt.shape(), max.shape()};
}

}  // namespace

std::vector<std::string> tensors_without_range(std::string_view error) {
  constexpr std::string_view kLead = "has no associated shape profiles provided: ";
  const auto at = error.find(kLead);
  if (at == std::string_view::npos) return {};
  error.remove_prefix(at + kLead.size());
  std::istringstream list{std::string(error.substr(0, error.find('\n')))};
  std::vector<std::string> names;
  for (std::string name; std::getline(list, name, ',');) names.push_back(name);
  return names;
}

NamedRanges measure_ranges(const std::vector<std::string>& tensors, const Profile& profile,
                           const Network& network, const Provider& provider,
                           const std::shared_ptr<Budget>& budget) {
  const auto session = open_session(provider, with_outputs(network, tensors), budget);
  const OnDevice current(budget->device());
  const Scratch scratch{.budget = budget};
  const auto run = [&](Shape ShapeRange::* end) {
    return MemoryScope(scratch).run([&] { return run_at(end, profile, *session, tensors); });
  };
  const auto min = run(&ShapeRange::min);
  const auto opt = run(&ShapeRange::opt);
  const auto max = run(&ShapeRange::max);
  NamedRanges ranges;
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    ranges[tensors[index]] =
        range_between(min[index].tensor(), opt[index].tensor(), max[index].tensor());
  }
  return ranges;
}

}  // namespace ortlane::tensorrt
