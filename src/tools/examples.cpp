#include "tools/examples.h"

#include <algorithm>
#include <array>

#include "core/dtypes.h"
#include "core/samples.h"
#include "core/shapes.h"
#include "core/text.h"

namespace ortlane {
namespace {

// A length for text, a side for images, a number of channels, and what always broadcasts.
constexpr std::array<std::int64_t, 4> kOpenSizes{32, 224, 3, 1};
// Two, since a graph can go wrong only once its session has run another shape.
constexpr std::array<std::int64_t, 2> kOpenRows{1, 3};

/// Only rows start anywhere when an axis is resized: the start of a text is what its mask keeps.
Tensor rotated(Tensor tensor, const Shape& shape, std::int64_t turn) {
  if (is_packed(tensor.dtype()) || tensor.size() == 0 || tensor.shape().size() != shape.size())
    return tensor;
  for (std::size_t axis = 0; axis < shape.size() && tensor.size() > 0; ++axis) {
    const bool resized = axis > 0 && shape[axis] != tensor.shape()[axis];
    tensor = take_rows(tensor, axis, resized ? 0 : turn, shape[axis]);
  }
  return tensor;
}

}  // namespace

Examples::Examples(const Model& model, const Options& options, const Baseline& baseline,
                   InputWishes wishes)
    : signature_(signature_of(model)),
      baseline_(baseline),
      wishes_(std::move(wishes)),
      policy_(input_policy(signature_, baseline.published(), wishes_.max_integer)),
      layout_(model, options.batch_axis) {
  policy_.realistic_masks = true;
  for (const auto& [name, range] : options.ranges) preferred_[name] = range.opt;
  for (const auto& [name, sizes] : options.pad) {
    if (!sizes.empty()) preferred_[name] = std::ranges::min(sizes);
  }
  for (const Shapes& stated : wishes_.shapes.empty() ? std::vector<Shapes>(1) : wishes_.shapes) {
    choose_shapes(stated);
  }
}

Shapes Examples::complete(Shapes shapes, std::int64_t rows, std::int64_t size) const {
  for (const Input& input : wishes_.given) {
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
  std::optional<Error> first_refusal;
  for (const std::int64_t size : kOpenSizes) {
    for (const std::int64_t rows : kOpenRows) {
      const Shapes shapes = complete(stated, rows, size);
      if (std::ranges::count(tried, shapes) > 0) continue;
      tried.push_back(shapes);
      const auto refused = refusal(shapes);
      if (!refused) shapes_.push_back(shapes);
      if (!first_refusal) first_refusal = refused;
    }
    if (shapes_.size() > before) return;
  }
  fail(first_refusal->code(),
       "Plain ONNX Runtime cannot run {}. Give other shapes, or real values. {}",
       tried.size() > 1 ? "any of the sizes that were tried" : "these inputs",
       first_refusal->what());
}

std::optional<Error> Examples::refusal(const Shapes& shapes) const {
  try {
    const Inputs inputs = inputs_for(shapes, 0, false);
    check_request(signature_, Location::cpu(), inputs, {});
    baseline_.answer(inputs);
    return std::nullopt;
  } catch (const Error& failure) {
    return failure;
  }
}

Inputs Examples::inputs_for(const Shapes& shapes, std::int64_t turn, bool rotate_integers) const {
  Inputs inputs;
  for (const Input& input : wishes_.given) {
    if (input.kind() != Value::Kind::tensor) inputs.push_back(input);
  }
  for (const auto& [name, shape] : shapes) {
    const Port& port = signature_.feed(find_feed(signature_, name));
    const auto given = std::ranges::find(wishes_.given, name, &Input::name);
    if (given != wishes_.given.end()) {
      const bool turns = rotate_integers || holds_floats(port.dtype);
      inputs.emplace_back(name, rotated(given->value().tensor(), shape, turns ? turn : 0));
      continue;
    }
    const std::uint64_t seed = turn * shapes.size() + inputs.size();
    inputs.emplace_back(name, generate_input(name, port.dtype, shape, seed, policy_));
  }
  return inputs;
}

Sample Examples::draw(const Shapes& shapes) {
  const std::int64_t turn = turn_++;
  const auto attempt = [&](std::int64_t by, bool rotate_integers) -> Sample {
    const Inputs inputs = inputs_for(shapes, by, rotate_integers);
    return {inputs, baseline_.answer(inputs)};
  };
  // Some values have a meaning in one order only, as a shape has, or a resize's scales.
  for (const bool rotate_integers : {true, false}) {
    try {
      return attempt(turn, rotate_integers);
    } catch (const Error& failure) {
      if (failure.ort_status() == 0) throw;
    }
  }
  return attempt(0, false);
}

std::vector<Sample> Examples::draw(const std::vector<Shapes>& shapes, std::size_t count) {
  std::vector<Sample> drawn(shapes.size() * count);
  // Shape by shape, because each change of shape can cost plain ONNX Runtime seconds.
  for (std::size_t shape = 0; shape < shapes.size(); ++shape) {
    for (std::size_t turn = 0; turn < count; ++turn) {
      drawn[turn * shapes.size() + shape] = draw(shapes[shape]);
    }
  }
  return drawn;
}

}  // namespace ortlane
