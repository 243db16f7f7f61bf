#pragma once

#include "core/non_copyable.h"
#include "ortlane/tensor.h"

namespace ortlane {

/// What keeps a `Tensor`'s memory alive. Device results add their ordering to it.
class Storage : NonCopyable {
 public:
  virtual ~Storage() = default;

  /// Whether a device can copy from this host memory directly.
  virtual bool pinned() const { return false; }
  /// See `Tensor::use_on`.
  virtual void use_on(StreamHandle /*stream*/) {}
  /// Says that the content is complete after the work now queued on `stream`.
  virtual void written_on(StreamHandle /*stream*/) {}
  /// Copies `tensor`, which lies in this storage, to host memory, and waits.
  virtual void download(const TensorView& tensor, void* to);
};

/// Storage that only holds on to something.
template <class Owner>
class OwnedStorage final : public Storage {
 public:
  explicit OwnedStorage(Owner owner) : owner_(std::move(owner)) {}
  Owner& owner() { return owner_; }

 private:
  Owner owner_;
};

/// The bytes of a dense tensor. Throws for a negative or overflowing shape.
std::size_t tensor_bytes(DType dtype, const Shape& shape);

/// Copies between host tensors of one type and size. They may overlap.
void copy_elements(const TensorView& from, const Tensor& to);

/// Whether two tensors share any memory.
bool overlap(const TensorView& first, const TensorView& second);

}  // namespace ortlane
