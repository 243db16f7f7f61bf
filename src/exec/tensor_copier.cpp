#include "exec/tensor_copier.h"

#include <algorithm>

#include "core/storage.h"
#include "device/buffer_pool.h"

namespace ortlane {
namespace {

constexpr std::size_t kUploadPartBytes = std::size_t{1} << 20U;
// Bounds the pinned memory of one upload. A larger one waits before it fills that memory again.
constexpr std::size_t kMaxUploadStagingBytes = 16 * kUploadPartBytes;

/// Equal ranges at even distances in two tensors. All are counted in elements.
struct Ranges {
  std::size_t from = 0;
  std::size_t from_pitch = 0;
  std::size_t to = 0;
  std::size_t to_pitch = 0;
  std::size_t length = 0;
  std::size_t count = 1;
};

/// The elements from one index on `axis` to the next.
std::size_t stride_of(const Shape& shape, std::size_t axis) {
  std::size_t stride = 1;
  for (std::size_t inner = axis + 1; inner < shape.size(); ++inner) stride *= shape[inner];
  return stride;
}

std::size_t offset_of(const Shape& shape, SliceOffset offset) {
  return offset.axis ? offset.first * stride_of(shape, *offset.axis) : 0;
}

/// Calls `action` with ranges that together are the box.
template <class Action>
void cover_box(const Shape& from, const Shape& to, const Shape& extent, Ranges ranges,
               const Action& action, std::size_t axis = 0) {
  const auto whole_after = [&](std::size_t outer) {
    for (std::size_t inner = outer + 1; inner < extent.size(); ++inner) {
      if (extent[inner] != from[inner] || extent[inner] != to[inner]) return false;
    }
    return true;
  };
  if (whole_after(axis)) {
    ranges.length = extent.empty() ? 1 : extent[axis] * stride_of(extent, axis);
    return action(ranges);
  }
  ranges.from_pitch = stride_of(from, axis);
  ranges.to_pitch = stride_of(to, axis);
  if (whole_after(axis + 1)) {
    ranges.count = extent[axis];
    ranges.length = stride_of(extent, axis);
    return action(ranges);
  }
  for (std::int64_t index = 0; index < extent[axis]; ++index) {
    cover_box(from, to, extent, ranges, action, axis + 1);
    ranges.from += ranges.from_pitch;
    ranges.to += ranges.to_pitch;
  }
}

template <class T>
void copy_on_host(const void* from, void* to, const Ranges& ranges) {
  for (std::size_t index = 0; index < ranges.count; ++index) {
    std::copy_n(static_cast<const T*>(from) + ranges.from + index * ranges.from_pitch,
                ranges.length, static_cast<T*>(to) + ranges.to + index * ranges.to_pitch);
  }
}

Ranges in_bytes(const Ranges& ranges, DType dtype) {
  const auto bytes = [bits = bit_width(dtype)](std::size_t count) {
    return (count * bits + 7) / 8;
  };
  return {bytes(ranges.from),     bytes(ranges.from_pitch), bytes(ranges.to),
          bytes(ranges.to_pitch), bytes(ranges.length),     ranges.count};
}

}  // namespace

Value deep_copy(const Value& value) {
  switch (value.kind()) {
    case Value::Kind::tensor: return Tensor::copy_of(value.tensor().view());
    case Value::Kind::map:
      return Value::map(Tensor::copy_of(value.map_keys().view()),
                        Tensor::copy_of(value.map_values().view()));
    case Value::Kind::sequence: {
      std::vector<Value> items;
      for (const auto& item : value.items()) items.push_back(deep_copy(item));
      return Value::sequence(std::move(items));
    }
    case Value::Kind::none: break;
  }
  return {};
}

Location TensorCopier::location() const {
  if (provider_) return provider_->device.location();
  return context_ ? context_->device.location() : Location::cpu();
}

Tensor TensorCopier::staging(DType dtype, Shape shape) const {
  if (!context_ || dtype == DType::string) return Tensor::empty(dtype, std::move(shape));
  return pinned_tensor(*context_->staging, dtype, std::move(shape));
}

Tensor TensorCopier::allocate(DType dtype, Shape shape, bool on_device) const {
  if (provider_ && on_device) return provider_->device.allocate(dtype, std::move(shape));
  if (!context_ || !on_device) return Tensor::empty(dtype, std::move(shape));
  return DeviceResult::make(*context_->buffers, dtype, std::move(shape));
}

Input TensorCopier::snapshot(const Input& input, std::optional<StreamHandle> stream) const {
  if (input.kind() != Value::Kind::tensor) return {input.name(), deep_copy(input.value())};
  const TensorView& tensor = input.tensor();
  if (tensor.location().on_host()) return {input.name(), Tensor::copy_of(tensor)};
  if (provider_) {
    Tensor copy = allocate(tensor.dtype(), tensor.shape(), true);
    provider_->device.copy(tensor, copy);
    return {input.name(), std::move(copy)};
  }
  Device& device = context_->device;
  const DeviceGuard current(device);
  refuse_capturing(stream);
  StreamHandle on = stream.value_or(nullptr);
  Tensor copy = allocate(tensor.dtype(), tensor.shape(), true);
  if (Storage* storage = storage_of(input)) storage->use_on(on);
  if (tensor.size_bytes() > 0) {
    device.copy(Copy::on_device, copy.data(), tensor.data(), tensor.size_bytes(), on);
  }
  copy.storage()->written_on(on);
  if (!stream) device.synchronize_stream(on);
  return {input.name(), std::move(copy)};
}

void TensorCopier::await(const Request& request) const {
  refuse_capturing(request.stream);
  if (provider_ || !request.brings_device_memory()) return;
  CopyBatch copies(*this, request);
  copies.stream();
  copies.finish();
}

TensorCopier::CopyBatch::~CopyBatch() {
  ignore_errors([&] { finish(); });
}

StreamHandle TensorCopier::CopyBatch::stream() {
  if (copy_stream_) return copy_stream_->stream.handle();
  DeviceContext& context = *copier_.context_;
  copier_.refuse_capturing(request_.stream);
  copy_stream_ = context.copy_streams.borrow(context.device);
  if (request_.brings_device_memory()) {
    copy_stream_->event.record_and_wait(gather_on_callers_stream(request_),
                                        copy_stream_->stream.handle());
  }
  return copy_stream_->stream.handle();
}

void TensorCopier::CopyBatch::copy(const TensorView& from, SliceOffset from_offset,
                                   const Tensor& to, SliceOffset to_offset, const Shape& extent) {
  if (std::ranges::count(extent, 0) > 0) return;
  const bool from_host = from.location().on_host();
  const bool to_host = to.location().on_host();
  if (copier_.provider_ && !(from_host && to_host)) {
    return copy_through_provider(from, from_offset, to, to_offset, extent);
  }
  const Ranges start{.from = offset_of(from.shape(), from_offset),
                     .to = offset_of(to.shape(), to_offset)};
  cover_box(from.shape(), to.shape(), extent, start, [&](const Ranges& elements) {
    if (from.dtype() == DType::string) {
      return copy_on_host<std::string>(from.data(), to.data(), elements);
    }
    const Ranges ranges = in_bytes(elements, from.dtype());
    if (from_host && to_host) return copy_on_host<std::byte>(from.data(), to.data(), ranges);
    DeviceContext& context = *copier_.context_;
    const Copy kind = copy_between(from.location(), to.location());
    context.device.copy_strided(kind, static_cast<std::byte*>(to.data()) + ranges.to,
                                ranges.to_pitch,
                                static_cast<const std::byte*>(from.data()) + ranges.from,
                                ranges.from_pitch, ranges.length, ranges.count, stream());
    if (kind == Copy::on_device || request_.planning == Planning::trial) return;
    (from_host ? context.uploaded : context.downloaded).add(ranges.length * ranges.count);
  });
}

// A handle takes no offset, so a part of a device tensor is read or written on the host.
void TensorCopier::CopyBatch::copy_through_provider(const TensorView& from, SliceOffset from_offset,
                                                    const Tensor& to, SliceOffset to_offset,
                                                    const Shape& extent) {
  ProviderContext& context = *copier_.provider_;
  const std::lock_guard alone(context.device);  // Other threads may write other parts of `to`.
  const auto copy_whole = [&](const TensorView& source, const Tensor& target) {
    context.device.copy(source, target);
    if (request_.planning == Planning::trial) return;
    if (source.location().on_host()) context.uploaded.add(source.size_bytes());
    if (target.location().on_host()) context.downloaded.add(source.size_bytes());
  };
  if (extent == from.shape() && extent == to.shape()) return copy_whole(from, to);
  const auto on_host = [&](const TensorView& tensor, bool with_values) {
    if (tensor.location().on_host()) return Tensor(tensor, nullptr);
    Tensor copy = Tensor::empty(tensor.dtype(), tensor.shape());
    if (with_values) copy_whole(tensor, copy);
    return copy;
  };
  const Tensor target = on_host(to.view(), extent != to.shape());
  copy(on_host(from, true).view(), from_offset, target, to_offset, extent);
  if (!to.location().on_host()) copy_whole(target.view(), to);
}

Tensor TensorCopier::CopyBatch::copy_of(const TensorView& from, bool on_device) {
  Tensor to = copier_.allocate(from.dtype(), from.shape(), on_device);
  hold(to);
  copy(from, to);
  return to;
}

Tensor TensorCopier::CopyBatch::upload(const std::vector<ByteRange>& ranges) {
  DeviceContext& context = *copier_.context_;
  std::size_t total = 0;
  for (const ByteRange& range : ranges) total += range.bytes;
  Tensor joined = copier_.allocate(DType::uint8, {static_cast<std::int64_t>(total)}, true);
  hold(joined);
  const Tensor staging = copier_.staging(
      DType::uint8, {static_cast<std::int64_t>(std::min(total, kMaxUploadStagingBytes))});
  hold(staging);
  const auto staged = [&](std::size_t offset) {
    return static_cast<std::byte*>(staging.data()) + offset % kMaxUploadStagingBytes;
  };
  CopyPool::Caller host_copies(*context.copy_pool);
  std::size_t gathered = 0;
  std::size_t sent = 0;
  for (const ByteRange& range : ranges) {
    for (std::size_t read = 0; read < range.bytes;) {
      if (gathered > 0 && gathered % kMaxUploadStagingBytes == 0) {
        context.device.synchronize_stream(stream());
      }
      const std::size_t length = std::min(range.bytes - read, sent + kUploadPartBytes - gathered);
      host_copies.copy(staged(gathered), static_cast<const std::byte*>(range.start) + read, length);
      read += length;
      gathered += length;
      if (gathered < std::min(total, sent + kUploadPartBytes)) continue;
      context.device.copy(Copy::upload, static_cast<std::byte*>(joined.data()) + sent, staged(sent),
                          gathered - sent, stream());
      sent = gathered;
    }
  }
  context.uploaded.add(total);
  return joined;
}

void TensorCopier::CopyBatch::finish() {
  if (const auto copy_stream = std::move(copy_stream_)) copy_stream->stream.synchronize();
}

}  // namespace ortlane
