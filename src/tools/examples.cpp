#include "tools/examples.h"

#include <algorithm>
#include <array>

#include "core/dtypes.h"
#include "core/samples.h"
#include "core/shapes.h"
#include "core/text.h"

namespace ortlane {
namespace {

bool starts_open(const Port& port) {
  return port.shape && !port.shape->empty() && port.shape->front().size < 0;
}

std::optional<int> likely_axis(const Port& port, const std::vector<Port>& all) {
  if (!port.shape || starts_open(port)) return 0;
  const auto leads_another = [&](const Dimension& dimension) {
    return !dimension.name.empty() && std::ranges::any_of(all, [&](const Port& other) {
      return starts_open(other) && other.shape->front().name == dimension.name;
    });
  };
  const auto found = std::ranges::find_if(*port.shape, leads_another);
  if (found == port.shape->end()) return std::nullopt;
  return static_cast<int>(found - port.shape->begin());
}

/// The port's declared shape. Returns nothing if any dimension but `axis` is open.
std::optional<Shape> declared_beside(const Port& port, std::size_t axis) {
  if (!port.shape) return std::nullopt;
  Shape shape;
  for (const Dimension& dimension : *port.shape) {
    if (dimension.size < 0 && shape.size() != axis) return std::nullopt;
    shape.push_back(dimension.size);
  }
  return shape;
}

// Sizes to try for open dimensions: a text's length, an image's side, channels, and 1 to broadcast.
constexpr std::array<std::int64_t, 4> kOpenSizes{32, 224, 3, 1};
// Two batch sizes, since some faults of a CUDA graph show only after its session has run another
// shape.
constexpr std::array<std::int64_t, 2> kOpenRows{1, 3};

/// Rotates the tensor along each axis, and repeats or cuts it to `shape`. A resized axis other than
/// the first is not rotated, because a mask keeps the start of a text.
Tensor rotated(Tensor tensor, const Shape& shape, std::int64_t rotation) {
  if (is_packed(tensor.dtype()) || tensor.size() == 0 || tensor.shape().size() != shape.size())
    return tensor;
  for (std::size_t axis = 0; axis < shape.size() && tensor.size() > 0; ++axis) {
    const bool resized = axis > 0 && shape[axis] != tensor.shape()[axis];
    tensor = take_rows(tensor, axis, resized ? 0 : rotation, shape[axis]);
  }
  return tensor;
}

}  // namespace

BatchShapes::BatchShapes(const Model& model,
                         const std::map<std::string, std::optional<int>>& stated)
    : ports_(model.inputs()) {
  const BatchingReport batching = model.report().batching;
  for (const Port& port : ports_) {
    if (port.kind != Value::Kind::tensor) continue;
    std::optional<int> axis;
    if (batching.axes.empty()) {
      axis = stated.contains(port.name) ? stated.at(port.name) : likely_axis(port, ports_);
    } else if (batching.axes.contains(port.name)) {
      axis = batching.axes.at(port.name);
    }
    if (axis) axes_[port.name] = *axis;
  }
}

Shapes BatchShapes::with_rows(Shapes shapes, std::int64_t rows) const {
  if (axes_.empty()) {
    fail(ErrorCode::invalid_argument,
         "No input starts with an open dimension, so the rows of a call cannot be set. If they are "
         "on another axis, state it in batch_axis.");
  }
  for (const Port& port : ports_) {
    if (!axes_.contains(port.name)) continue;
    const std::size_t axis = axes_.at(port.name);
    if (const auto declared = declared_beside(port, axis)) shapes.try_emplace(port.name, *declared);
    // A shape that is missing or of the wrong rank is refused when it is used.
    const auto shape = shapes.find(port.name);
    if (shape != shapes.end() && axis < shape->second.size()) shape->second[axis] = rows;
  }
  return shapes;
}

std::int64_t BatchShapes::rows_in(const Inputs& inputs) const {
  for (const Input& input : inputs) {
    const auto axis = axes_.find(input.name());
    if (axis == axes_.end()) continue;
    const Shape& shape = input.tensor().shape();
    if (axis->second < shape.size()) return shape[axis->second];
  }
  return 1;
}

Examples::Examples(const Model& model, const Options& options, const Baseline& baseline,
                   InputSpec spec)
    : signature_(signature_of(model)),
      baseline_(baseline),
      spec_(std::move(spec)),
      policy_(input_policy(signature_, baseline.published(), spec_.max_integer)),
      layout_(model, options.batch_axis) {
  policy_.realistic_masks = true;
  for (const auto& [name, range] : options.ranges) preferred_[name] = range.opt;
  for (const auto& [name, sizes] : options.pad) {
    if (!sizes.empty()) preferred_[name] = std::ranges::min(sizes);
  }
  for (const Shapes& stated : spec_.shapes.empty() ? std::vector<Shapes>(1) : spec_.shapes) {
    choose_shapes(stated);
  }
}

Shapes Examples::complete(Shapes shapes, std::int64_t rows, std::int64_t size) const {
  for (const Input& input : spec_.given) {
    if (input.kind() == Value::Kind::tensor)
      shapes.try_emplace(input.name(), input.tensor().shape());
  }
  auto named = preferred_;
  for (const auto& [name, shape] : shapes) {
    const Port& port = signature_.feed(find_feed(signature_, name));
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (layout_.axis_of(name) == axis) rows = shape[axis];
      if (port.shape && axis < port.shape->size()) named[(*port.shape)[axis].name] = shape[axis];
    }
  }
  named.erase("");
  for (const Port& port : signature_.inputs) {
    if (shapes.contains(port.name) || port.optional || port.kind != Value::Kind::tensor) continue;
    if (!port.shape) {
      fail(kInvalid, "Input {} states no rank. Give its shape, or its values.", quote(port.name));
    }
    Shape& shape = shapes[port.name];
    for (const auto& [fixed, name] : *port.shape) {
      const std::int64_t open = layout_.axis_of(port.name) == shape.size() ? rows : size;
      auto chosen = named.find(format("{}[{}]", port.name, shape.size()));
      if (chosen == named.end()) chosen = named.find(name);
      shape.push_back(fixed >= 0 ? fixed : chosen != named.end() ? chosen->second : open);
    }
  }
  return shapes;
}

void Examples::choose_shapes(const Shapes& stated) {
  const std::size_t before = shapes_.size();
  std::vector<Shapes> tried;
  std::optional<Error> first_rejection;
  for (const std::int64_t size : kOpenSizes) {
    for (const std::int64_t rows : kOpenRows) {
      const Shapes shapes = complete(stated, rows, size);
      if (std::ranges::count(tried, shapes) > 0) continue;
      tried.push_back(shapes);
      const auto rejected = rejection(shapes);
      if (!rejected) shapes_.push_back(shapes);
      if (!rejected && !spec_.varies_rows) return;
      if (!first_rejection) first_rejection = rejected;
    }
    if (shapes_.size() > before) return;
  }
  fail(first_rejection->code(),
       "Plain ONNX Runtime cannot run {}. Give other shapes, or real values. {}",
       tried.size() > 1 ? "any of the sizes that were tried" : "these inputs",
       first_rejection->what());
}

std::optional<Error> Examples::rejection(const Shapes& shapes) const {
  try {
    const Inputs inputs = inputs_for(shapes, 0, false);
    check_request(signature_, Location::cpu(), inputs, {});
    baseline_.answer(inputs);
    return std::nullopt;
  } catch (const Error& failure) {
    return failure;
  }
}

Inputs Examples::inputs_for(const Shapes& shapes, std::int64_t rotation,
                            bool rotate_integers) const {
  Inputs inputs;
  for (const Input& input : spec_.given) {
    if (input.kind() != Value::Kind::tensor) inputs.push_back(input);
  }
  for (const auto& [name, shape] : shapes) {
    const Port& port = signature_.feed(find_feed(signature_, name));
    const auto given = std::ranges::find(spec_.given, name, &Input::name);
    if (given != spec_.given.end()) {
      const bool rotates = rotate_integers || holds_floats(port.dtype);
      inputs.emplace_back(name, rotated(given->value().tensor(), shape, rotates ? rotation : 0));
      continue;
    }
    const std::uint64_t seed = rotation * shapes.size() + inputs.size();
    inputs.emplace_back(name, generate_input(name, port.dtype, shape, seed, policy_));
  }
  return inputs;
}

Sample Examples::next_sample(const Shapes& shapes) {
  const std::int64_t rotation = rotation_++;
  const auto attempt = [&](std::int64_t by, bool rotate_integers) -> Sample {
    const Inputs inputs = inputs_for(shapes, by, rotate_integers);
    return {inputs, baseline_.answer(inputs)};
  };
  // The model may reject rotated values, such as a shape or a resize's scales.
  for (const bool rotate_integers : {true, false}) {
    try {
      return attempt(rotation, rotate_integers);
    } catch (const Error& failure) {
      if (failure.ort_status() == 0) throw;
    }
  }
  return attempt(0, false);
}

std::vector<Sample> Examples::next_samples(const std::vector<Shapes>& shapes, std::size_t count) {
  std::vector<Sample> samples(shapes.size() * count);
  // Shape by shape, because each change of shape can cost plain ONNX Runtime seconds.
  for (std::size_t shape = 0; shape < shapes.size(); ++shape) {
    for (std::size_t rotation = 0; rotation < count; ++rotation) {
      samples[rotation * shapes.size() + shape] = next_sample(shapes[shape]);
    }
  }
  return samples;
}

}  // namespace ortlane
