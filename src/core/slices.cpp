#include "core/slices.h"

#include <algorithm>
#include <utility>

#include "core/storage.h"

namespace ortlane {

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
