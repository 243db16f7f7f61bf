#include "core/shapes.h"

#include <algorithm>

#include "core/text.h"

namespace ortlane {
namespace {

Shape declared_shape(const Port& port) {
  if (!port.shape ||
      std::ranges::any_of(*port.shape, [](const Dimension& open) { return open.size < 0; })) {
    fail(ErrorCode::invalid_argument, "Input {} is {}, which leaves its size open. Give its shape.",
         quote(port.name), describe(port));
  }
  Shape shape;
  for (const auto& dimension : *port.shape) shape.push_back(dimension.size);
  return shape;
}

}  // namespace

bool takes_shape(const Port& port, const Shape& shape) {
  const auto fits = [](const Dimension& declared, std::int64_t size) {
    return declared.size < 0 || declared.size == size;
  };
  return !port.shape || std::ranges::equal(*port.shape, shape, fits);
}

std::vector<ShapedPort> resolve_shapes(const Signature& signature,
                                       const std::map<std::string, Shape>& shapes) {
  for (const auto& entry : shapes) find_feed(signature, entry.first);
  std::vector<ShapedPort> resolved;
  for (std::size_t index = 0; index < signature.feed_count(); ++index) {
    const Port& port = signature.feed(index);
    const auto given = shapes.find(port.name);
    if (given == shapes.end() && port.optional) continue;
    if (port.kind != Value::Kind::tensor) {
      fail(ErrorCode::invalid_argument, "Input {} is a {}, which no shape describes. Give values.",
           quote(port.name), port.type);
    }
    resolved.push_back({&port, given != shapes.end() ? given->second : declared_shape(port)});
  }
  return resolved;
}

}  // namespace ortlane
