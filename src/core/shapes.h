#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/request.h"

namespace ortlane {

/// Whether `shape` has the port's rank and its fixed sizes. A port that declares no shape takes
/// any.
bool takes_shape(const Port& port, const Shape& shape);

struct ShapedPort {
  const Port* port;
  Shape shape;
};

/// The feeds that `shapes` names, and every other required input with its declared shape. Throws
/// for an unknown name, an open dimension without a size, or an input that is no tensor.
std::vector<ShapedPort> resolve_shapes(const Signature& signature,
                                       const std::map<std::string, Shape>& shapes);

}  // namespace ortlane
