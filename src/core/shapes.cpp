#include "core/shapes.h"

#include <algorithm>
#include <utility>

#include "core/storage.h"
#include "core/text.h"

namespace ortlane {

std::optional<Shape> fixed_shape(const Port& port) {
  if (!port.shape) return std::nullopt;
  Shape shape;
  for (const Dimension& dimension : *port.shape) {
    if (dimension.size < 0) return std::nullopt;
    shape.push_back(dimension.size);
  }
  return shape;
}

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
    const auto shape = given != shapes.end() ? given->second : fixed_shape(port);
    if (!shape) {
      fail(kInvalid, "Input {} is {}, which leaves its size open. Give its shape.",
           quote(port.name), describe(port));
    }
    resolved.push_back({&port, *shape});
  }
  return resolved;
}

Strips::Strips(const Shape& shape, std::size_t axis) {
  for (std::size_t other = 0; other < shape.size(); ++other) {
    if (other != axis) (other < axis ? count : row_elements) *= shape[other];
  }
}

Tensor flat_part(const Tensor& tensor, std::int64_t first, std::int64_t count) {
  auto* start = static_cast<std::byte*>(tensor.data()) + tensor_bytes(tensor.dtype(), {first});
  return {{start, tensor.dtype(), {count}}, tensor.storage()};
}

void copy_rows(const Tensor& from, std::int64_t from_row, const Tensor& to, std::int64_t to_row,
               std::int64_t rows, std::size_t axis) {
  const Strips strips(from.shape(), axis);
  const auto part = [&](const Tensor& tensor, std::int64_t strip, std::int64_t row) {
    return flat_part(tensor, (strip * tensor.shape()[axis] + row) * strips.row_elements,
                     rows * strips.row_elements);
  };
  for (std::int64_t strip = 0; strip < strips.count; ++strip) {
    copy_elements(part(from, strip, from_row).view(), part(to, strip, to_row));
  }
}

Tensor take_rows(const Tensor& from, std::size_t axis, std::int64_t first, std::int64_t rows) {
  Shape shape = from.shape();
  const std::int64_t available = std::exchange(shape[axis], rows);
  Tensor taken = Tensor::empty(from.dtype(), shape);
  if (taken.size() == 0) return taken;
  for (std::int64_t done = 0; done < rows;) {
    const std::int64_t next = (first + done) % available;
    const std::int64_t run = std::min(rows - done, available - next);
    copy_rows(from, next, taken, done, run, axis);
    done += run;
  }
  return taken;
}

}  // namespace ortlane
