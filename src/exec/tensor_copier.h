#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "core/non_copyable.h"
#include "device/provider_device.h"
#include "exec/device_context.h"

namespace ortlane {

/// Where a box starts in a tensor: at `first` on `axis`, and at 0 on the others.
struct SliceOffset {
  std::optional<int> axis{};
  std::int64_t first = 0;
};

/// What the runners of one model share on a `ProviderDevice`.
struct ProviderContext {
  explicit ProviderContext(ProviderDevice& on) : device(on) {}

  ProviderDevice& device;
  Counter uploaded;  ///< Bytes of requests.
  Counter downloaded;
};

/// Makes tensors on the host or on one device, and moves them outside a run. Any thread may call.
class TensorCopier {
 public:
  /// Without a context there is only the host.
  TensorCopier() = default;
  explicit TensorCopier(std::shared_ptr<DeviceContext> context) : context_(std::move(context)) {}
  explicit TensorCopier(std::shared_ptr<ProviderContext> provider)
      : provider_(std::move(provider)) {}

  Device* device() const { return context_ ? &context_->device : nullptr; }
  Location location() const;
  bool operator==(const TensorCopier&) const = default;

  /// Host memory, not initialised, that a run reads without a further copy on the host.
  Tensor staging(DType dtype, Shape shape) const;
  /// Not initialised.
  Tensor allocate(DType dtype, Shape shape, bool on_device) const;
  /// A private copy of an input, for a request that runs later. With a stream it does not wait.
  Input snapshot(const Input& input, std::optional<StreamHandle> stream) const;
  /// Throws if the caller's stream is being captured.
  void refuse_capturing(std::optional<StreamHandle> stream) const {
    if (context_) ortlane::refuse_capturing(context_->device, stream);
  }
  /// Waits until the request's device tensors may be read and written from any stream.
  void await(const Request& request) const;

  /// Copies for one request. Those that involve the device come after the work that made the
  /// request's device tensors, and are complete when `finish` returns.
  class CopyBatch : NonCopyable {
   public:
    CopyBatch(const TensorCopier& copier, const Request& request)
        : copier_(copier), request_(request) {}
    ~CopyBatch();

    /// Copies a box of `extent`. Elements must be strings, or of 8 bits or more, unless the box is
    /// the whole of both tensors.
    void copy(const TensorView& from, SliceOffset from_offset, const Tensor& to,
              SliceOffset to_offset, const Shape& extent);
    void copy(const TensorView& from, const Tensor& to) { copy(from, {}, to, {}, from.shape()); }
    Tensor copy_of(const TensorView& from, bool on_device);
    /// Keeps a tensor that a queued copy reads.
    void hold(Tensor tensor) { held_.push_back(std::move(tensor)); }
    /// Joins ranges of pageable memory in a device tensor of bytes, which is held. One part of it
    /// uploads while the next is gathered in pinned memory.
    Tensor upload(const std::vector<ByteRange>& ranges);
    /// On a `Device`: the stream of the copies, for further work that `finish` is to wait for.
    StreamHandle stream();
    void finish();

   private:
    void copy_through_provider(const TensorView& from, SliceOffset from_offset, const Tensor& to,
                               SliceOffset to_offset, const Shape& extent);

    const TensorCopier& copier_;
    const Request& request_;
    ObjectPool<CopyStream>::Lease copy_stream_{nullptr, {}};
    std::vector<Tensor> held_;
  };

 private:
  std::shared_ptr<DeviceContext> context_;
  std::shared_ptr<ProviderContext> provider_;
};

/// A host value that shares no memory with `value`.
Value deep_copy(const Value& value);

}  // namespace ortlane
