#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/request.h"
#include "ortlane/tensor.h"

namespace ortlane {

/// Whether `shape` has the port's rank and its fixed sizes. A port that declares no shape takes
/// any.
bool takes_shape(const Port& port, const Shape& shape);

/// The port's declared shape. Nothing if it has none, or leaves a size open.
std::optional<Shape> fixed_shape(const Port& port);

struct ShapedPort {
  const Port* port;
  Shape shape;
};

/// The feeds that `shapes` names, and every other required input with its declared shape. Throws
/// for an unknown name, an open dimension without a size, or an input that is no tensor.
std::vector<ShapedPort> resolve_shapes(const Signature& signature,
                                       const std::map<std::string, Shape>& shapes);

// Parts of host tensors along one axis. Nothing here takes a type that `is_packed`.

/// How a row-major tensor lies around one axis: `count` times over, its rows side by side.
struct Strips {
  Strips(const Shape& shape, std::size_t axis);

  std::int64_t count = 1;
  std::int64_t row_elements = 1;
};

/// `count` elements from `first` on, as one dimension that shares the tensor's memory.
Tensor flat_part(const Tensor& tensor, std::int64_t first, std::int64_t count);

/// The tensors agree in type, and in their other axes.
void copy_rows(const Tensor& from, std::int64_t from_row, const Tensor& to, std::int64_t to_row,
               std::int64_t rows, std::size_t axis);

/// A copy of `rows` rows from `first` on. Past the last row it goes on with the first.
Tensor take_rows(const Tensor& from, std::size_t axis, std::int64_t first, std::int64_t rows);

}  // namespace ortlane
