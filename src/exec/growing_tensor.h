#pragma once

// State that grows, such as a decoder's cache, has room after each of its slices, so that a step
// can append to it in place. Such a tensor is NOT dense. It passes only between a sequence and a
// runner that `serves_ranges`, and anything else must take `without_room` of it first.

#include <atomic>

#include "core/request.h"
#include "device/buffer_pool.h"

namespace ortlane {

/// Several tensors may share it, each with the first elements of every slice. Only one that has all
/// those that are written may append, so after a fork the second sequence to step makes a copy.
/// Its users wait for their work, so it follows no stream.
class GrowingStorage final : public Storage {
 public:
  /// A tensor that is not initialised, with room for `room` on `axis`.
  static Tensor make(const std::shared_ptr<BufferPool>& pool, DType dtype, Shape shape,
                     std::size_t axis, std::int64_t room);
  /// Null for any other storage.
  static GrowingStorage* of(Storage* storage) { return dynamic_cast<GrowingStorage*>(storage); }

  GrowingStorage(std::shared_ptr<BufferPool> pool, std::size_t bytes, std::int64_t slices,
                 std::int64_t pitch, std::size_t written)
      : pool_(std::move(pool)),
        buffer_(pool_->acquire(bytes)),
        slices_(slices),
        pitch_(pitch),
        written_(written) {}

  std::int64_t slices() const { return slices_; }
  /// In elements, from the start of one slice to the start of the next.
  std::int64_t pitch() const { return pitch_; }
  /// Lets the caller grow its tensor from one count of elements to another, or take that back.
  /// Fails if there is no room, or if another tensor has grown there.
  bool try_resize(std::size_t from, std::size_t to) {
    return std::cmp_less_equal(to, slices_ * pitch_) && written_.compare_exchange_strong(from, to);
  }
  /// A dense copy of a tensor in this storage. It waits for the copy.
  Tensor dense_copy(const TensorView& tensor) const;

 private:
  std::shared_ptr<BufferPool> pool_;
  std::shared_ptr<Buffer> buffer_;
  std::int64_t slices_;
  std::int64_t pitch_;
  std::atomic<std::size_t> written_;
};

bool has_room(const Value& value);
bool has_feed_with_room(const Request& request);
/// The value, or a dense copy if it has room.
Value without_room(const Value& value);
/// The request, with a dense copy of each feed that has room. The result points into `copies`.
Request without_room(Request request, Inputs& copies);

}  // namespace ortlane
