#include "ortlane/tensor.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <new>

#include "core/storage.h"
#include "core/text.h"

namespace ortlane {
namespace {

// Far above any real tensor, and low enough that sums of sizes and their bits cannot overflow.
constexpr double kMaxElements = 0x1p48;

std::size_t element_count(const Shape& shape) {
  std::size_t count = 1;
  double magnitude = 1;  // It cannot wrap around, as the count may.
  bool empty = false;
  for (const auto size : shape) {
    if (size < 0) {
      fail(ErrorCode::invalid_argument, "The shape {} has a negative size.", describe(shape));
    }
    empty |= size == 0;
    count *= static_cast<std::size_t>(size);
    magnitude *= static_cast<double>(size);
  }
  if (empty) return 0;
  if (magnitude > kMaxElements) {
    fail(ErrorCode::invalid_argument, "The shape {} has too many elements.", describe(shape));
  }
  return count;
}

std::size_t packed_bytes(DType dtype, std::size_t count) {
  if (bit_width(dtype) == 0) {
    fail(ErrorCode::invalid_argument, "{} is not an element type.", static_cast<int>(dtype));
  }
  return (count * bit_width(dtype) + 7) / 8;
}

// For any vector unit.
constexpr std::size_t kTensorAlignment = 64;

struct FreeMemory {
  void operator()(void* memory) const { ::operator delete(memory); }
};

}  // namespace

std::string to_string(Location location) {
  constexpr std::array kNames{"cpu", "cuda", "dml", "webgpu"};
  const char* name = kNames.at(static_cast<std::size_t>(location.kind));
  return location.on_host() ? name : format("{}:{}", name, location.index);
}

std::size_t tensor_bytes(DType dtype, const Shape& shape) {
  return packed_bytes(dtype, element_count(shape));
}

void copy_elements(const TensorView& from, const Tensor& to) {
  if (from.dtype() == DType::string) {
    std::ranges::copy(from.values<std::string>(), to.values<std::string>().begin());
  } else if (from.size_bytes() > 0) {
    std::memmove(to.data(), from.data(), from.size_bytes());
  }
}

bool overlap(const TensorView& first, const TensorView& second) {
  if (first.location().has_handles() || second.location().has_handles()) {
    return first.data() == second.data() && first.size() > 0 && second.size() > 0;
  }
  const auto a = reinterpret_cast<std::uintptr_t>(first.data());
  const auto b = reinterpret_cast<std::uintptr_t>(second.data());
  return std::max(a, b) < std::min(a + first.size_bytes(), b + second.size_bytes());
}

void Storage::download(const TensorView& tensor, void* /*to*/) {
  fail(ErrorCode::unsupported,
       "This tensor wraps the caller's own memory on {}. Copy it with the library that owns it.",
       to_string(tensor.location()));
}

TensorView::TensorView(const void* data, DType dtype, Shape shape, Location location)
    : data_(data),
      dtype_(dtype),
      shape_(std::move(shape)),
      location_(location),
      size_(element_count(shape_)),
      size_bytes_(packed_bytes(dtype, size_)) {
  if (data == nullptr && size_ > 0) {
    fail(ErrorCode::invalid_argument, "A {} tensor needs data, but its pointer is null.",
         describe(*this));
  }
  if (dtype == DType::string && !location.on_host()) {
    fail(ErrorCode::invalid_argument, "A string tensor must be on the host, not on {}.",
         to_string(location));
  }
}

void TensorView::expect_size(std::size_t given) const {
  if (given != size_) {
    fail(ErrorCode::invalid_argument, "The shape {} needs {} values, but {} were given.",
         describe(shape_), size_, given);
  }
}

void TensorView::expect_host(DType wanted) const {
  if (wanted != dtype_) {
    fail(ErrorCode::invalid_argument, "The tensor holds {}, not {}.", to_string(dtype_),
         to_string(wanted));
  }
  if (!location_.on_host()) {
    fail(ErrorCode::invalid_argument, "The tensor is on {}. Call to_host() to read its values.",
         to_string(location_));
  }
}

Tensor Tensor::empty(DType dtype, Shape shape) {
  if (dtype == DType::string) {
    auto strings = std::make_shared<OwnedStorage<std::vector<std::string>>>(
        std::vector<std::string>(element_count(shape)));
    return {TensorView(strings->owner().data(), dtype, std::move(shape)), strings};
  }
  const std::size_t bytes = tensor_bytes(dtype, shape);
  // Never null, which other libraries' tensors dislike. An aligned `new` takes several times as
  // long, since it bypasses the allocator's cache for the thread.
  const std::size_t padded = (bytes / kTensorAlignment + 1) * kTensorAlignment;
  std::size_t space = padded + kTensorAlignment - 1;
  std::unique_ptr<void, FreeMemory> memory(::operator new(space, std::nothrow));
  if (!memory) {
    fail(ErrorCode::out_of_memory, "The host has no room for a {} {} tensor of {}.",
         to_string(dtype), describe(shape), describe_bytes(bytes));
  }
  void* data = memory.get();
  TensorView view(std::align(kTensorAlignment, padded, data, space), dtype, std::move(shape));
  return {std::move(view), std::make_shared<OwnedStorage<decltype(memory)>>(std::move(memory))};
}

Tensor Tensor::copy_of(const TensorView& source) {
  if (!source.location().on_host()) {
    fail(ErrorCode::invalid_argument, "Only a host tensor can be copied, but this one is on {}.",
         to_string(source.location()));
  }
  Tensor copy = empty(source.dtype(), source.shape());
  copy_elements(source, copy);
  return copy;
}

Tensor Tensor::wrap(void* data, DType dtype, Shape shape, Location location,
                    std::shared_ptr<void> owner) {
  return {TensorView(data, dtype, std::move(shape), location),
          std::make_shared<OwnedStorage<std::shared_ptr<void>>>(std::move(owner))};
}

void Tensor::use_on(StreamHandle stream) const {
  if (storage_) storage_->use_on(stream);
}

Tensor Tensor::to_host() const {
  if (location().on_host()) return *this;
  Tensor copy = empty(dtype(), shape());
  storage_->download(view_, copy.data());
  return copy;
}

}  // namespace ortlane
