#include "core/samples.h"

#include <cstring>
#include <random>

#include "core/dtypes.h"

namespace ortlane {

Tensor zero_tensor(DType dtype, Shape shape) {
  Tensor tensor = Tensor::empty(dtype, std::move(shape));
  if (dtype != DType::string) std::memset(tensor.data(), 0, tensor.size_bytes());
  return tensor;
}

Tensor random_tensor(DType dtype, Shape shape, std::uint64_t seed, std::int64_t max_integer) {
  Tensor tensor = zero_tensor(dtype, std::move(shape));
  std::mt19937_64 random(seed);
  visit_float(dtype, [&]<class T>(std::type_identity<T>) {
    for (T& value : tensor.values<T>())
      value = T(static_cast<float>(random() >> 40U) * 0x1p-23F - 1);
  });
  visit_integer(dtype, [&]<class T>(std::type_identity<T>) {
    const auto choices = std::is_same_v<T, bool> ? 2 : static_cast<std::uint64_t>(max_integer) + 1;
    for (T& value : tensor.values<T>()) value = static_cast<T>(random() % choices);
  });
  return tensor;
}

}  // namespace ortlane
