#include "tools/batch_shapes.h"

#include <algorithm>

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

/// Nothing if the port leaves open anything but `axis`.
std::optional<Shape> declared_beside(const Port& port, std::size_t axis) {
  if (!port.shape) return std::nullopt;
  Shape shape;
  for (const Dimension& dimension : *port.shape) {
    if (dimension.size < 0 && shape.size() != axis) return std::nullopt;
    shape.push_back(dimension.size);
  }
  return shape;
}

}  // namespace

BatchShapes::BatchShapes(const Model& model,
                         const std::map<std::string, std::optional<int>>& stated)
    : ports_(model.inputs()) {
  const BatchingReport batching = model.report().batching;
  for (const Port& port : ports_) {
    std::optional<int> axis;
    if (batching.max_batch == 0) {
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

}  // namespace ortlane
