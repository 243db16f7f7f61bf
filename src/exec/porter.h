#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "exec/resources.h"

namespace ortlane {

/// Where a box starts in a tensor: at `first` on `axis`, and at 0 on the others.
struct Corner {
  std::optional<int> axis{};
  std::int64_t first = 0;
};

/// Makes tensors on the host or on one device, and moves them outside a run. Any thread may call.
class Porter {
 public:
  /// Without resources there is only the host.
  explicit Porter(std::shared_ptr<Resources> resources) : resources_(std::move(resources)) {}

  Device* device() const { return resources_ ? &resources_->device : nullptr; }

  /// Host memory, not initialised, that a run reads without a further copy on the host.
  Tensor staging(DType dtype, Shape shape) const;
  /// Not initialised.
  Tensor allocate(DType dtype, Shape shape, bool on_device) const;
  /// A private copy of an input, for a request that runs later. With a stream it does not wait.
  Input snapshot(const Input& input, std::optional<StreamHandle> stream) const;
  /// Throws if the caller's stream is being captured.
  void refuse_capturing(std::optional<StreamHandle> stream) const {
    if (resources_) ortlane::refuse_capturing(resources_->device, stream);
  }
  /// Waits until the request's device tensors may be read and written from any stream.
  void await(const Request& request) const;

  /// Copies for one request. Those that involve the device come after the work that made the
  /// request's device tensors, and are complete when `finish` returns.
  class Trip {
   public:
    Trip(const Porter& porter, const Request& request) : porter_(porter), request_(request) {}
    Trip(const Trip&) = delete;
    Trip& operator=(const Trip&) = delete;
    ~Trip();

    /// Copies a box of `extent`. Elements must be strings, or of 8 bits or more, unless the box is
    /// the whole of both tensors.
    void copy(const TensorView& from, Corner from_corner, const Tensor& to, Corner to_corner,
              const Shape& extent);
    void copy(const TensorView& from, const Tensor& to) { copy(from, {}, to, {}, from.shape()); }
    Tensor copy_of(const TensorView& from, bool on_device);
    /// Keeps a tensor that a queued copy reads.
    void hold(Tensor tensor) { held_.push_back(std::move(tensor)); }
    void finish();

   private:
    friend class Porter;
    StreamHandle stream();

    const Porter& porter_;
    const Request& request_;
    ObjectPool<Errand>::Lease errand_{nullptr, {}};
    std::vector<Tensor> held_;
  };

 private:
  std::shared_ptr<Resources> resources_;
};

/// A host value that shares no memory with `value`.
Value deep_copy(const Value& value);

}  // namespace ortlane
