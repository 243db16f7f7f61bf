#include "batching/proof/proof.h"

#include <algorithm>

#include "core/compare.h"
#include "core/samples.h"
#include "core/shapes.h"
#include "runtime/loader.h"

namespace ortlane::proof {
namespace {

/// Of a trial's inputs, its outputs and its largest other value together: 64 MiB of float32.
constexpr double kMaxTrialElements = 1 << 24;

/// A size that the trace could not work out counts as 1.
double element_count(const ValueInfo& info) {
  double count = 1;
  for (const SymDim& size : info.shape.value_or(SymShape{})) {
    count *= static_cast<double>(size.constant().value_or(1));
  }
  return count;
}

/// Finds the largest value that a node makes. One no larger than a weight does not count, since the
/// model holds as much whether a trial runs or not.
class LargestValue final : public analysis::BatchChecker {
 public:
  void visit_constant(const ir::Constant& /*constant*/, ValueInfo& info) override {
    weight_ = std::max(weight_, element_count(info));
  }

  void conclude(ir::InferenceContext& ctx) override {
    for (const ValueInfo& output : ctx.outputs()) value_ = std::max(value_, element_count(output));
  }

  double elements() const { return value_ > weight_ ? value_ : 0; }

 private:
  double weight_ = 0;
  double value_ = 0;
};

/// The feeds of a trial. An open dimension has its size in `named`, or else `open_size`.
std::vector<ValueInfo> trial_feeds(const Signature& signature, const Axes& axes, std::int64_t rows,
                                   std::int64_t open_size, const NamedSizes& named = {}) {
  std::vector<ValueInfo> feeds(axes.size());
  for (std::size_t feed = 0; feed < feeds.size(); ++feed) {
    const Port& port = signature.feed(feed);
    feeds[feed].dtype = port.dtype;
    if (!port.shape) continue;
    SymShape& shape = feeds[feed].shape.emplace();
    for (const Dimension& dimension : *port.shape) {
      const std::int64_t own =
          named.contains(dimension.name) ? named.at(dimension.name) : open_size;
      const std::int64_t open = axes[feed] == std::ssize(shape) ? rows : own;
      shape.emplace_back(dimension.size >= 0 ? dimension.size : open);
    }
  }
  return feeds;
}

/// The outputs' named dimensions that these feeds make longer than `open_size`.
NamedSizes longer_output_sizes(const StageGraph& stage_graph, std::vector<ValueInfo> feeds,
                               std::int64_t open_size) {
  LargestValue unused;
  const auto outputs = trace_stage_graph(stage_graph, std::move(feeds), unused).outputs;
  NamedSizes sizes;
  for (std::size_t port = 0; port < outputs.size(); ++port) {
    const auto& declared = stage_graph.signature().outputs[port].shape;
    if (!declared || !outputs[port].shape || declared->size() != outputs[port].shape->size())
      continue;
    for (std::size_t axis = 0; axis < declared->size(); ++axis) {
      const std::int64_t size = (*outputs[port].shape)[axis].constant().value_or(0);
      if (size > open_size && !(*declared)[axis].name.empty()) sizes[(*declared)[axis].name] = size;
    }
  }
  return sizes;
}

/// A decoder names its mask's length after that of the cache which it returns. ONNX Runtime fuses
/// nodes on the strength of such names, and a fused kernel may crash if the sizes then differ.
NamedSizes sizes_from_outputs(const StageGraph& stage_graph, const Axes& axes, std::int64_t rows,
                              std::int64_t open_size) {
  const auto after = [&](const NamedSizes& named) {
    return longer_output_sizes(
        stage_graph, trial_feeds(stage_graph.signature(), axes, rows, open_size, named), open_size);
  };
  NamedSizes sizes = after({});
  // An output that grows with the input of that name only shares the name.
  const NamedSizes again = after(sizes);
  std::erase_if(sizes, [&](const auto& each) {
    return !again.contains(each.first) || again.at(each.first) != each.second;
  });
  return sizes;
}

double trial_elements(const StageGraph& stage_graph, const Axes& axes, std::int64_t rows,
                      std::int64_t open_size) {
  double elements = 0;
  std::vector<ValueInfo> feeds = trial_feeds(stage_graph.signature(), axes, rows, open_size);
  for (std::size_t feed = 0; feed < feeds.size(); ++feed) {
    const Port& port = stage_graph.signature().feed(feed);
    if (port.shape && (!port.optional || axes[feed])) elements += element_count(feeds[feed]);
  }
  LargestValue largest;
  for (const ValueInfo& output :
       trace_stage_graph(stage_graph, std::move(feeds), largest).outputs) {
    elements += element_count(output);
  }
  return elements + largest.elements();
}

bool pads_by_reflection(const ir::Graph& graph) {
  bool found = false;
  for_each_node(graph, [&](const ir::Node& node) {
    found |= node.op == "Pad" && node.text("mode") == "reflect";
  });
  return found;
}

constexpr std::int64_t kRows = 3;
// Rounding may tip an ArgMax or a quantiser in one draw. Dependence shows in all.
constexpr std::size_t kDraws = 3;

bool has_size(const Value& value, int axis, std::int64_t size) {
  return value.kind() == Value::Kind::tensor && axis < std::ssize(value.tensor().shape()) &&
         value.tensor().shape()[axis] == size;
}

/// The sizes to try for open dimensions, without any at which a trial would take much memory.
Shape trial_sizes(const StageGraph& stage_graph, const Axes& feeds, std::int64_t rows) {
  Shape sizes{32, 224, 512, 4, 1};  // Most models take the first. The next suit images and sound.
  std::erase_if(sizes, [&](std::int64_t size) {
    return trial_elements(stage_graph, feeds, rows, size) > kMaxTrialElements;
  });
  const auto reflects = [](const auto& part) {
    const ir::Graph* graph = part->info().graph;
    return graph != nullptr && pads_by_reflection(*graph);
  };
  // Given an input that is shorter than its padding, an older Pad reads outside it, and may crash.
  if (runtime_is_before(28) && std::ranges::any_of(stage_graph.parts, reflects)) {
    std::ranges::sort(sizes, std::greater{});
  }
  return sizes;
}

/// Throws only what leaves the model unusable.
TrialResult run_trial(Runner& runner, const std::vector<Value>& feeds) try {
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

}  // namespace

BatchProbe::BatchProbe(const StageGraph& stage_graph, Runner& runner, RowLayout layout)
    : runner_(runner),
      layout_(std::move(layout)),
      rows_(layout_.fixed_rows > 0 ? layout_.fixed_rows : kRows) {
  const Shape sizes = trial_sizes(stage_graph, layout_.feeds, rows_);
  if (sizes.empty()) {
    failure_.emplace(ErrorCode::out_of_memory, "Its tensors would be too large for a trial.");
  }
  for (const std::int64_t size : sizes) {
    open_size_ = size;
    named_sizes_ = sizes_from_outputs(stage_graph, layout_.feeds, rows_, size);
    Runs runs = run(0);
    const auto& failure = runs.alone.failure      ? runs.alone.failure
                          : runs.together.failure ? runs.together.failure
                                                  : runs.shifted.failure;
    if (!failure) {
      draws_.push_back(std::move(runs));
      failure_.reset();
      fails_only_together_ = false;
      return;
    }
    const bool only_together = layout_.fixed_rows == 0 && !runs.alone.failure &&
                               failure->code() != ErrorCode::out_of_memory;
    if (!failure_ || (only_together && !fails_only_together_)) failure_ = failure;
    fails_only_together_ |= only_together;
  }
}

/// An axis that limits others, as a decoder's mask does, is made long enough for them.
std::int64_t BatchProbe::size_of(std::size_t feed, int axis) const {
  if (layout_.feeds[feed] == axis) return rows_;
  const auto named = named_sizes_.find(runner_.signature().feed(feed).shape->at(axis).name);
  std::int64_t longest = named != named_sizes_.end() ? named->second : open_size_;
  for (const auto& [size, limit] : layout_.conditions) {
    if (limit.axes.size() != 1 || limit.axes[0].feed != feed || limit.axes[0].axis != axis)
      continue;
    longest = std::max(longest, size.constant + std::ssize(size.axes) * open_size_);
  }
  return longest;
}

BatchProbe::Runs BatchProbe::run(std::uint64_t seed) const {
  const auto& axes = layout_.feeds;
  std::vector<Value> pool(axes.size());  // With one row more than a run takes.
  for (std::size_t feed = 0; feed < pool.size(); ++feed) {
    const Port& port = runner_.signature().feed(feed);
    // A required feed that cannot be made is left out, so that the run fails.
    if ((port.optional && !axes[feed]) || port.kind != Value::Kind::tensor || !port.shape) continue;
    Shape shape;
    for (const Dimension& each : *port.shape) {
      shape.push_back(each.size >= 0 ? each.size : size_of(feed, static_cast<int>(shape.size())));
    }
    if (axes[feed]) ++shape[*axes[feed]];
    // Integers that all rows share are 1, which suits indices, lengths and masks alike.
    const InputPolicy policy{.min_integer = axes[feed] ? 0 : 1, .distinct_strings = true};
    pool[feed] =
        generate_input({}, port.dtype, std::move(shape), seed * axes.size() + feed, policy);
  }
  const auto run_rows = [&](std::int64_t start, std::int64_t count) {
    std::vector<Value> feeds = pool;
    for (std::size_t feed = 0; feed < feeds.size(); ++feed) {
      if (!axes[feed] || pool[feed].kind() == Value::Kind::none) continue;
      feeds[feed] = take_rows(pool[feed].tensor(), *axes[feed], start, count);
    }
    return run_trial(runner_, feeds);
  };
  Runs runs;
  if (layout_.fixed_rows == 0) runs.alone = run_rows(rows_, 1);
  if (!runs.alone.failure) runs.together = run_rows(1, rows_);
  if (!runs.alone.failure && !runs.together.failure) runs.shifted = run_rows(0, rows_);
  return runs;
}

std::vector<int> BatchProbe::axes_of(std::size_t output) const {
  const Runs& runs = draws_.front();
  const Value& together = runs.together.outputs[output];
  std::vector<int> axes;
  if (together.kind() != Value::Kind::tensor) return axes;
  for (int axis = 0; axis < std::ssize(together.tensor().shape()); ++axis) {
    if (has_size(together, axis, rows_) && has_size(runs.shifted.outputs[output], axis, rows_) &&
        (layout_.fixed_rows > 0 || has_size(runs.alone.outputs[output], axis, 1))) {
      axes.push_back(axis);
    }
  }
  return axes;
}

bool BatchProbe::is_steady(std::size_t output, std::optional<int> axis) {
  for (std::size_t draw = 0; draw < kDraws; ++draw) {
    if (draw == draws_.size()) draws_.push_back(run(draw));
    if (is_steady(draws_[draw], output, axis)) return true;
  }
  return false;
}

bool BatchProbe::is_steady(const Runs& runs, std::size_t output, std::optional<int> axis) const {
  if (runs.alone.failure || runs.together.failure || runs.shifted.failure) return false;
  const Value& together = runs.together.outputs[output];
  const Value& shifted = runs.shifted.outputs[output];
  const Value* alone = layout_.fixed_rows == 0 ? &runs.alone.outputs[output] : nullptr;
  if (!axis) return agree(shifted, together) && (alone == nullptr || agree(*alone, together));
  if (!has_size(together, *axis, rows_) || !has_size(shifted, *axis, rows_)) return false;
  const auto row = [&](const Value& value, std::int64_t index) {
    return take_rows(value.tensor(), *axis, index, 1);
  };
  for (std::int64_t index = 0; index + 1 < rows_; ++index) {
    if (!agree(row(shifted, index + 1), row(together, index))) return false;
  }
  return alone == nullptr || agree(*alone, row(together, rows_ - 1));
}

}  // namespace ortlane::proof
