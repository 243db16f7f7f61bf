#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "ortlane/dtype.h"
#include "ortlane/export.h"

namespace ortlane {

using Shape = std::vector<std::int64_t>;

/// Where a tensor's memory is.
struct Location {
  enum class Kind { cpu, cuda, dml, webgpu };

  Kind kind = Kind::cpu;
  int index = 0;

  static constexpr Location cpu() { return {}; }
  static constexpr Location cuda(int index = 0) { return {Kind::cuda, index}; }
  constexpr bool on_host() const { return kind == Kind::cpu; }
  /// On DirectML and WebGPU, a tensor's data is the provider's handle of a buffer, and no address.
  constexpr bool has_handles() const { return kind == Kind::dml || kind == Kind::webgpu; }
  bool operator==(const Location&) const = default;
};

/// "cpu", "cuda:N", "dml:N" or "webgpu:N".
ORTLANE_API std::string to_string(Location location);

/// A caller's `cudaStream_t` or `CUstream`. Null is CUDA's default stream.
using StreamHandle = void*;

/// Somebody else's dense, row-major tensor, to be read. It keeps nothing alive.
class ORTLANE_API TensorView {
 public:
  TensorView() = default;
  TensorView(const TensorView&) = default;
  TensorView& operator=(const TensorView&) = default;
  /// A view or a `Tensor` that has been moved from is like a default one: it has no elements.
  TensorView(TensorView&& other) noexcept { *this = std::move(other); }
  TensorView& operator=(TensorView&& other) noexcept {
    data_ = std::exchange(other.data_, nullptr);
    dtype_ = std::exchange(other.dtype_, DType::undefined);
    shape_ = std::exchange(other.shape_, {});
    location_ = std::exchange(other.location_, {});
    size_ = std::exchange(other.size_, 0);
    size_bytes_ = std::exchange(other.size_bytes_, 0);
    return *this;
  }
  ~TensorView() = default;

  /// `data` may be null when the tensor is empty.
  TensorView(const void* data, DType dtype, Shape shape, Location location = {});

  template <class T>
  TensorView(const T* data, Shape shape, Location location = {})
      : TensorView(data, dtype_of<T>(), std::move(shape), location) {}

  /// Views a vector, array or span, whose length must agree with `shape`.
  template <class Range>
    requires requires(const Range& range) { std::data(range), std::size(range); }
  TensorView(const Range& values, Shape shape) : TensorView(std::data(values), std::move(shape)) {
    expect_size(std::size(values));
  }

  const void* data() const { return data_; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  Location location() const { return location_; }
  /// The number of elements.
  std::size_t size() const { return size_; }
  std::size_t size_bytes() const { return size_bytes_; }

  /// Throws unless the tensor is on the host and holds `T`s.
  template <class T>
  std::span<const T> values() const {
    expect_host(dtype_of<T>());
    return {static_cast<const T*>(data_), size_};
  }

 private:
  void expect_size(std::size_t given) const;
  void expect_host(DType wanted) const;

  const void* data_ = nullptr;
  DType dtype_ = DType::undefined;
  Shape shape_;
  Location location_;
  std::size_t size_ = 0;
  std::size_t size_bytes_ = 0;
};

class Storage;

/// A dense, row-major tensor that keeps its memory alive. Copies share that memory.
class ORTLANE_API Tensor {
 public:
  Tensor() = default;
  /// For the library, which alone can make a `Storage`.
  Tensor(TensorView view, std::shared_ptr<Storage> storage)
      : view_(std::move(view)), storage_(std::move(storage)) {}

  /// Host memory, not initialised (strings start empty).
  static Tensor empty(DType dtype, Shape shape);
  /// A host copy of a host tensor.
  static Tensor copy_of(const TensorView& source);
  /// The caller's writable memory. It must stay valid while the tensor is in use, which `owner`,
  /// if given, ensures.
  static Tensor wrap(void* data, DType dtype, Shape shape, Location location = {},
                     std::shared_ptr<void> owner = nullptr);
  template <class T>
  static Tensor wrap(std::span<T> values, Shape shape) {
    return wrap(values.data(), dtype_of<T>(), TensorView(values, std::move(shape)).shape());
  }

  const TensorView& view() const { return view_; }
  void* data() const { return const_cast<void*>(view_.data()); }
  DType dtype() const { return view_.dtype(); }
  const Shape& shape() const { return view_.shape(); }
  Location location() const { return view_.location(); }
  std::size_t size() const { return view_.size(); }
  std::size_t size_bytes() const { return view_.size_bytes(); }

  /// Throws unless the tensor is on the host and holds `T`s.
  template <class T>
  std::span<T> values() const {
    return {const_cast<T*>(view_.values<T>().data()), size()};
  }

  /// Makes `stream` wait until this device result is ready. Once the tensor is released, its
  /// memory is reused only after the work then queued on `stream`, which must still exist.
  /// The stream given to `run` needs no such call.
  void use_on(StreamHandle stream) const;
  /// A device result, downloaded; or this tensor, if it is on the host.
  Tensor to_host() const;

  const std::shared_ptr<Storage>& storage() const { return storage_; }

 private:
  TensorView view_;
  std::shared_ptr<Storage> storage_;
};

}  // namespace ortlane
