#include "rows/trial.h"

#include <algorithm>

#include "core/dtypes.h"
#include "core/samples.h"
#include "core/slices.h"
#include "onnx/graph.h"
#include "runtime/loader.h"

namespace ortlane::rows {
namespace {

constexpr double kMaxTrialElements = 1 << 27;

bool pads_by_reflection(const onnx::Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const onnx::Node& node) {
    return std::ranges::any_of(node.attributes, [&](const onnx::Attribute& attribute) {
      if (attribute.graph) return pads_by_reflection(*attribute.graph);
      return node.op == "Pad" && attribute.text == "reflect";
    });
  });
}

}  // namespace

Shape trial_sizes(const Circuit& circuit) {
  Shape sizes(kTrialSizes.begin(), kTrialSizes.end());
  const auto reflects = [](const auto& part) {
    const onnx::ModelGraph* graph = part->insides().graph;
    return graph != nullptr && pads_by_reflection(graph->main);
  };
  // Given an input that is shorter than its padding, an older Pad reads outside it, and may crash.
  if (runtime_is_before(28) && std::ranges::any_of(circuit.parts, reflects)) {
    std::ranges::sort(sizes, std::greater{});
  }
  return sizes;
}

TrialFeeds make_feeds(const Signature& signature, const std::vector<bool>& also,
                      const SizeOf& size_of, const MakeTensor& make) {
  TrialFeeds feeds(signature.feed_count());
  for (std::size_t index = 0; index < feeds.size(); ++index) {
    const Port& port = signature.feed(index);
    if ((port.optional && !also[index]) || port.kind != Value::Kind::tensor || !port.shape)
      continue;
    Shape shape;
    double elements = 1;
    for (const Dimension& dimension : *port.shape) {
      const auto axis = static_cast<int>(shape.size());
      shape.push_back(dimension.size >= 0 ? dimension.size : size_of(index, axis));
      elements *= static_cast<double>(shape.back());
    }
    if (elements <= kMaxTrialElements) feeds[index] = make(index, port.dtype, std::move(shape));
  }
  return feeds;
}

TrialResult run_trial(Runner& runner, const TrialFeeds& feeds) try {
  const Signature& signature = runner.signature();
  Inputs inputs;
  for (std::size_t index = 0; index < feeds.size(); ++index) {
    if (feeds[index].kind() == Value::Kind::none) continue;
    inputs.emplace_back(signature.feed(index).name, feeds[index]);
  }
  Request request = check_request(signature, Location::cpu(), inputs, {});
  request.planning = Planning::trial;
  request.fetches.clear();
  for (std::size_t port = 0; port < signature.outputs.size(); ++port) {
    if (signature.outputs[port].kind != Value::Kind::none) request.fetches.push_back({port});
  }
  auto values = runner.run(request);
  TrialResult result{.outputs = std::vector<Value>(signature.outputs.size())};
  for (std::size_t index = 0; index < values.size(); ++index) {
    result.outputs[request.fetches[index].port] = std::move(values[index]);
  }
  return result;
} catch (const Error& failure) {
  if (failure.code() == ErrorCode::device_lost) throw;
  return {.failure = failure};
}

Tensor plain_sample(DType dtype, Shape shape, std::uint64_t seed) {
  Tensor tensor = random_tensor(dtype, std::move(shape), seed);
  visit_integer(
      dtype, [&]<class T>(std::type_identity<T>) { std::ranges::fill(tensor.values<T>(), T{1}); });
  if (dtype == DType::string) {
    for (std::string& text : tensor.values<std::string>()) text = std::to_string(++seed);
  }
  return tensor;
}

void fill_from(const Tensor& tensor, int axis, std::int64_t start, double value) {
  const Strips strips(tensor.shape(), axis);
  const std::int64_t rows = tensor.shape()[axis];
  const auto fill = [&]<class T>(const T& element) {
    for (std::int64_t strip = 0; strip < strips.count; ++strip) {
      const auto rest = tensor.values<T>().subspan((strip * rows + start) * strips.row_elements,
                                                   (rows - start) * strips.row_elements);
      std::ranges::fill(rest, element);
    }
  };
  visit_float(tensor.dtype(),
              [&]<class T>(std::type_identity<T>) { fill(T(static_cast<float>(value))); });
  visit_integer(tensor.dtype(),
                [&]<class T>(std::type_identity<T>) { fill(static_cast<T>(value)); });
  if (tensor.dtype() == DType::string) fill(std::string());
}

}  // namespace ortlane::rows
