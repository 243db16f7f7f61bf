#include "rows/trial.h"

#include <algorithm>

#include "core/dtypes.h"
#include "core/samples.h"
#include "onnx/graph.h"
#include "runtime/loader.h"

namespace ortlane::rows {
namespace {

/// Of a trial's inputs, its outputs and its largest other value together: 64 MiB of float32.
constexpr double kMaxTrialElements = 1 << 24;

/// A size that the trace could not work out counts as 1.
double element_count(const Fact& fact) {
  double count = 1;
  for (const Size& size : fact.shape.value_or(Sizes{})) {
    count *= static_cast<double>(size.constant().value_or(1));
  }
  return count;
}

/// Finds the largest value that a node makes. One no larger than a weight does not count, since the
/// model holds as much whether a trial runs or not.
class LargestValue final : public Pass {
 public:
  void visit(const onnx::Constant& /*constant*/, Fact& fact) override {
    weight_ = std::max(weight_, element_count(fact));
  }

  void visit(Step& /*step*/, std::span<Fact> outputs) override {
    for (const Fact& output : outputs) value_ = std::max(value_, element_count(output));
  }

  double elements() const { return value_ > weight_ ? value_ : 0; }

 private:
  double weight_ = 0;
  double value_ = 0;
};

double trial_elements(const StageGraph& stage_graph, const Axes& axes, std::int64_t rows,
                      std::int64_t open_size) {
  double elements = 0;
  std::vector<Fact> feeds(axes.size());
  for (std::size_t feed = 0; feed < feeds.size(); ++feed) {
    const Port& port = stage_graph.signature().feed(feed);
    if (!port.shape) continue;
    Sizes& shape = feeds[feed].shape.emplace();
    for (const Dimension& dimension : *port.shape) {
      const std::int64_t open = axes[feed] == std::ssize(shape) ? rows : open_size;
      shape.emplace_back(dimension.size >= 0 ? dimension.size : open);
    }
    if (!port.optional || axes[feed]) elements += element_count(feeds[feed]);
  }
  LargestValue largest;
  for (const Fact& output : trace_stage_graph(stage_graph, std::move(feeds), &largest).outputs) {
    elements += element_count(output);
  }
  return elements + largest.elements();
}

bool pads_by_reflection(const onnx::Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const onnx::Node& node) {
    return std::ranges::any_of(node.attributes, [&](const onnx::Attribute& attribute) {
      if (attribute.graph) return pads_by_reflection(*attribute.graph);
      return node.op == "Pad" && attribute.text == "reflect";
    });
  });
}

}  // namespace

Shape trial_sizes(const StageGraph& stage_graph, const Axes& feeds, std::int64_t rows) {
  Shape sizes(kTrialSizes.begin(), kTrialSizes.end());
  std::erase_if(sizes, [&](std::int64_t size) {
    return trial_elements(stage_graph, feeds, rows, size) > kMaxTrialElements;
  });
  const auto reflects = [](const auto& part) {
    const onnx::ModelGraph* graph = part->info().graph;
    return graph != nullptr && pads_by_reflection(graph->main);
  };
  // Given an input that is shorter than its padding, an older Pad reads outside it, and may crash.
  if (runtime_is_before(28) && std::ranges::any_of(stage_graph.parts, reflects)) {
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
    for (const Dimension& dimension : *port.shape) {
      const auto axis = static_cast<int>(shape.size());
      shape.push_back(dimension.size >= 0 ? dimension.size : size_of(index, axis));
    }
    feeds[index] = make(index, port.dtype, std::move(shape));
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

}  // namespace ortlane::rows
