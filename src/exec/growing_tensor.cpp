#include "exec/growing_tensor.h"

#include <algorithm>

#include "compiler/index.h"

namespace ortlane {

Tensor GrowingStorage::make(const std::shared_ptr<BufferPool>& pool, DType dtype, Shape shape,
                            std::size_t axis, std::int64_t room) {
  Shape whole = shape;
  whole[axis] = room;
  const std::int64_t slices =
      compiler::element_count({whole.begin(), whole.begin() + std::ptrdiff_t(axis)});
  auto storage = std::make_shared<GrowingStorage>(pool, tensor_bytes(dtype, whole), slices,
                                                  compiler::element_count(whole) / slices,
                                                  compiler::element_count(shape));
  const Buffer& buffer = *storage->buffer_;
  TensorView view(buffer.data(), dtype, std::move(shape), buffer.device().location());
  return {std::move(view), std::move(storage)};
}

Tensor GrowingStorage::dense_copy(const TensorView& tensor) const {
  Device& device = buffer_->device();
  const DeviceGuard current(device);
  Tensor copy = DeviceResult::make(*pool_, tensor.dtype(), tensor.shape());
  const std::size_t slice_bytes = tensor.size_bytes() / slices_;
  const Stream stream(device);
  device.copy_strided(Copy::on_device, copy.data(), slice_bytes, tensor.data(),
                      tensor_bytes(tensor.dtype(), {pitch_}), slice_bytes, slices_,
                      stream.handle());
  stream.synchronize();
  return copy;
}

bool has_room(const Value& value) {
  return value.kind() == Value::Kind::tensor &&
         GrowingStorage::of(value.tensor().storage().get()) != nullptr;
}

bool has_feed_with_room(const Request& request) {
  return std::ranges::any_of(request.feeds, [](const Input* feed) {
    return is_on_device(feed) && GrowingStorage::of(storage_of(*feed)) != nullptr;
  });
}

Value without_room(const Value& value) {
  if (!has_room(value)) return value;
  return GrowingStorage::of(value.tensor().storage().get())->dense_copy(value.tensor().view());
}

Request without_room(Request request, Inputs& copies) {
  for (const Input*& feed : request.feeds) {
    const auto* storage = is_on_device(feed) ? GrowingStorage::of(storage_of(*feed)) : nullptr;
    if (storage == nullptr) continue;
    copies.reserve(request.feeds.size());
    feed = &copies.emplace_back(feed->name(), storage->dense_copy(feed->tensor()));
  }
  return request;
}

}  // namespace ortlane
