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

Tensor generate_input(const std::string& name, DType dtype, Shape shape, std::uint64_t seed,
                      const InputPolicy& policy) {
  Tensor tensor = zero_tensor(dtype, std::move(shape));
  std::mt19937_64 random(seed);
  visit_float(dtype, [&]<class T>(std::type_identity<T>) {
    for (T& value : tensor.values<T>())
      value = T(static_cast<float>(random() >> 40U) * 0x1p-23F - 1);
  });
  const bool is_mask = policy.realistic_masks && name.ends_with("mask");
  std::uint64_t largest = is_mask ? 1 : policy.max_integer;
  if (policy.unbounded.contains(name)) largest = INT64_MAX;
  visit_integer(dtype, [&]<class T>(std::type_identity<T>) {
    const auto values = tensor.values<T>();
    const std::uint64_t choices = (std::is_same_v<T, bool> ? 1 : largest) - policy.min_integer + 1;
    for (T& value : values) value = static_cast<T>(policy.min_integer + random() % choices);
    if (!is_mask || tensor.shape().empty()) return;
    for (std::size_t at = 0; at < values.size(); at += tensor.shape().back()) values[at] = 1;
  });
  if (dtype == DType::string && policy.distinct_strings) {
    for (std::string& text : tensor.values<std::string>()) text = std::to_string(++seed);
  }
  return tensor;
}

Tensor random_tensor(DType dtype, Shape shape, std::uint64_t seed, std::int64_t max_integer) {
  return generate_input({}, dtype, std::move(shape), seed, {.max_integer = max_integer});
}

Inputs generate_inputs(const Signature& signature, const std::map<std::string, Shape>& shapes,
                       std::uint64_t seed, const InputPolicy& policy) {
  Inputs inputs;
  for (const auto& [port, shape] : resolve_shapes(signature, shapes)) {
    inputs.emplace_back(port->name, generate_input(port->name, port->dtype, shape, seed++, policy));
  }
  return inputs;
}

}  // namespace ortlane
