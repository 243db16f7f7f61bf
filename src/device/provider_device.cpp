#include "device/provider_device.h"

#include <utility>

#include "core/errors.h"
#include "core/storage.h"
#include "core/text.h"
#include "platform/lifetime.h"

namespace ortlane {
namespace {

class ProviderStorage final : public Storage {
 public:
  ProviderStorage(ProviderDevice& device, Tensor tensor, std::shared_ptr<void> owner)
      : device_(device),
        parts_(std::make_unique<Parts>(Parts{std::move(owner), std::move(tensor)})) {}

  ~ProviderStorage() override {
    if (origin_.abandoned()) {
      static_cast<void>(parts_.release());  // NOLINT(bugprone-unused-return-value)
    } else {
      device_.release(std::move(parts_));
    }
  }

  void download(const TensorView& tensor, void* to) override {
    if (origin_.forked()) {
      fail(ErrorCode::unsupported, "A forked process cannot read its parent's tensor on {}.",
           to_string(tensor.location()));
    }
    device_.copy(tensor, Tensor::wrap(to, tensor.dtype(), tensor.shape()));
  }

 private:
  struct Parts {
    std::shared_ptr<void> owner;
    Tensor tensor;  ///< Destroyed first.
  };

  ProviderDevice& device_;
  platform::Origin origin_;
  std::unique_ptr<Parts> parts_;
};

/// `bytes` as a tensor of another type and shape.
Tensor reinterpreted(const Tensor& bytes, DType dtype, Shape shape) {
  return {TensorView(bytes.data(), dtype, std::move(shape), bytes.location()), bytes.storage()};
}

}  // namespace

void ProviderDevice::lock() {
  mutex_.lock();
  ++depth_;
}

void ProviderDevice::unlock() {
  if (depth_ == 1) {
    ignore_errors([&] { finish(); });  // A lost device fails the next call.
    std::unique_lock listing(released_mutex_);
    auto released = std::exchange(released_, {});
    listing.unlock();
    released.clear();
  }
  --depth_;
  mutex_.unlock();
}

void ProviderDevice::release(std::shared_ptr<void> object) noexcept {
  {
    const std::lock_guard listing(released_mutex_);
    released_.push_back(std::move(object));
  }
  if (!mutex_.try_lock()) return;
  ++depth_;
  unlock();
}

Tensor ProviderDevice::adopt(Tensor tensor, std::shared_ptr<void> owner) {
  TensorView view = tensor.view();
  return {std::move(view),
          std::make_shared<ProviderStorage>(*this, std::move(tensor), std::move(owner))};
}

Tensor ProviderDevice::allocate(DType dtype, Shape shape) {
  const std::size_t bytes = tensor_bytes(dtype, shape);
  if (bytes == 0) return adopt(Tensor::wrap(nullptr, dtype, std::move(shape), location()));
  const std::lock_guard alone(*this);
  return adopt(reinterpreted(allocate_bytes(bytes), dtype, std::move(shape)));
}

Tensor ProviderDevice::download(const TensorView& from) {
  if (from.size() == 0) return Tensor::empty(from.dtype(), from.shape());
  const std::lock_guard alone(*this);
  return reinterpreted(download_bytes(from), from.dtype(), from.shape());
}

void ProviderDevice::copy(const TensorView& from, const Tensor& to) {
  if (from.size() == 0 || overlap(from, to.view())) return;
  if (to.location().on_host()) return copy_elements(download(from).view(), to);
  const std::lock_guard alone(*this);
  write_bytes(from, to);
}

}  // namespace ortlane
