#include "schedule/batch.h"

#include <algorithm>

#include "core/samples.h"

namespace ortlane {
namespace {

/// Whether the ranges follow each other from the first row on.
bool are_packed(std::span<const RowRange> ranges) {
  std::int64_t next = 0;
  return std::ranges::all_of(ranges, [&](const RowRange& range) {
    return std::exchange(next, next + range.rows) == range.first;
  });
}

Shape with_rows(Shape shape, int axis, std::int64_t rows) {
  shape[axis] = rows;
  return shape;
}

/// Fills the rest of `tensor` with its first `used` rows, which the model is known to accept.
void pad_rows(const Tensor& tensor, int axis, std::int64_t used, TensorCopier::CopyBatch& copies) {
  if (used == 0) {
    const Tensor zeros = zero_tensor(tensor.dtype(), tensor.shape());
    copies.hold(zeros);
    return copies.copy(zeros.view(), tensor);
  }
  for (const std::int64_t all = tensor.shape()[axis]; used < all; used *= 2) {
    copies.copy(tensor.view(), {}, tensor, {axis, used},
                with_rows(tensor.shape(), axis, std::min(used, all - used)));
  }
}

}  // namespace

Batch::Batch(const BatchConfig& config, const BatchItem& like, std::int64_t capacity, Memory memory)
    : config_(config),
      feeds_(like.shared),
      fetches_(like.request.fetches),
      planning_(like.request.planning),
      sizes_(config.padding.empty() ? 0 : capacity) {
  for (Fetch& fetch : fetches_) fetch.into = nullptr;
  for (std::size_t index = 0; index < feeds_.size(); ++index) {
    const Input* feed = like.request.feeds[index];
    const std::optional<int> axis = config.layout.feeds[index];
    if (feed == nullptr || !axis) continue;
    Shape shape = config.padding.padded_shape(index, feed->tensor().shape(), like.sizes);
    feeds_[index].emplace(
        feed->name(),
        allocate(feed->tensor(), with_rows(std::move(shape), *axis, capacity), memory));
  }
}

Tensor Batch::allocate(const TensorView& like, Shape shape, Memory memory) const {
  const bool on_host = like.location().on_host();
  if (on_host && memory == Memory::pinned) {
    return config_.copier.staging(like.dtype(), std::move(shape));
  }
  return config_.copier.allocate(like.dtype(), std::move(shape), !on_host);
}

std::size_t Batch::size_bytes() const {
  std::size_t bytes = 0;
  for (const auto& feed : feeds_) {
    if (feed && feed->kind() == Value::Kind::tensor) bytes += feed->tensor().size_bytes();
  }
  return bytes;
}

void Batch::write(const BatchItem& item, RowRange from, std::int64_t at) const {
  if (from.rows > 0 && at < std::ssize(sizes_)) sizes_[at] = item.sizes;
  TensorCopier::CopyBatch copies(config_.copier, item.request);
  for (std::size_t index = 0; index < feeds_.size(); ++index) {
    const std::optional<int> axis = config_.layout.feeds[index];
    if (!feeds_[index] || !axis) continue;
    config_.padding.write(index, item.request.feeds[index]->tensor(), {axis, from.first},
                          feeds_[index]->value().tensor(), {axis, at}, from.rows, copies);
  }
  copies.finish();
}

Padding::Sizes Batch::sizes_at(std::int64_t at) const {
  return at < std::ssize(sizes_) ? sizes_[at] : Padding::Sizes();
}

Tensor Batch::arrange_feed(std::size_t feed, std::span<const RowRange> ranges, std::int64_t bucket,
                           TensorCopier::CopyBatch& copies) const {
  const Tensor& slot = feeds_[feed]->value().tensor();
  const int axis = config_.layout.feeds[feed].value();
  Shape shape = with_rows(slot.shape(), axis, bucket);
  std::int64_t used = 0;
  for (const RowRange& range : ranges) used += range.rows;

  const bool rows_lead =
      std::all_of(shape.begin(), shape.begin() + axis, [](std::int64_t size) { return size == 1; });
  // Padding in place would overwrite the rows of members that are to run after these.
  const bool may_pad = used == bucket || used >= written_rows_;
  Tensor arranged;
  if (are_packed(ranges) && may_pad && (rows_lead || shape == slot.shape())) {
    arranged = {{slot.data(), slot.dtype(), std::move(shape), slot.location()}, slot.storage()};
  } else {
    arranged = allocate(slot.view(), std::move(shape), Memory::pinned);
    copies.hold(arranged);
    std::int64_t at = 0;
    for (const RowRange& range : ranges) {
      copies.copy(slot.view(), {axis, range.first}, arranged,
                  {axis, std::exchange(at, at + range.rows)},
                  with_rows(slot.shape(), axis, range.rows));
    }
  }
  pad_rows(arranged, axis, used, copies);
  return arranged;
}

Request Batch::arrange(std::span<const RowRange> ranges, std::int64_t bucket,
                       Inputs& inputs) const {
  Request request{.feeds = {}, .fetches = fetches_, .planning = planning_, .settled = true};
  inputs.reserve(feeds_.size());
  TensorCopier::CopyBatch copies(config_.copier, request);
  for (std::size_t index = 0; index < feeds_.size(); ++index) {
    const Input* feed = feeds_[index] ? &*feeds_[index] : nullptr;
    if (feed != nullptr && config_.layout.feeds[index]) {
      feed = &inputs.emplace_back(feed->name(), arrange_feed(index, ranges, bucket, copies));
    }
    request.feeds.push_back(feed);
  }
  copies.finish();
  return request;
}

}  // namespace ortlane
