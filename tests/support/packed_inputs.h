#pragma once

// What the preprocessors must give, written from their documented formulas.

#include <cstring>
#include <random>

#include "core/dtypes.h"
#include "support/fixture.h"

namespace ortlane::testing {

constexpr std::array kFloatTypes{DType::float32, DType::float16, DType::bfloat16};

/// Every bit is random, and differs from call to call.
inline Tensor random_bits(DType dtype, Shape shape) {
  static thread_local std::mt19937 random(std::random_device{}());
  Tensor tensor = Tensor::empty(dtype, std::move(shape));
  for (auto& byte : std::span(static_cast<std::uint8_t*>(tensor.data()), tensor.size_bytes())) {
    byte = static_cast<std::uint8_t>(random());
  }
  return tensor;
}

inline AssertionResult same_bits(const Tensor& got, const Tensor& wanted) {
  if (got.dtype() == wanted.dtype() && got.shape() == wanted.shape() &&
      (got.size() == 0 || std::memcmp(got.data(), wanted.data(), got.size_bytes()) == 0)) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << "the tensors differ";
}

inline Tensor expanded_planes(const Tensor& masks, const Tensor& values, const Shape& plane) {
  Shape shape = masks.shape();
  shape.insert(shape.end(), plane.begin(), plane.end());
  Tensor planes = zero_tensor(values.dtype(), shape);
  visit_float(values.dtype(), [&]<class T>(std::type_identity<T>) {
    for (std::size_t index = 0; index < planes.size(); ++index) {
      if (((masks.values<std::uint64_t>()[index / 64] >> (index % 64)) & 1U) == 0) continue;
      planes.values<T>()[index] = values.values<T>()[index / 64];
    }
  });
  return planes;
}

inline Tensor normalized_image(const Tensor& pixels, const Image& image, DType dtype) {
  const Shape& shape = pixels.shape();
  const std::size_t area = shape[1] * shape[2];
  const std::size_t channels = shape[3];
  Tensor planes = Tensor::empty(dtype, {shape[0], shape[3], shape[1], shape[2]});
  visit_float(dtype, [&]<class T>(std::type_identity<T>) {
    for (std::size_t index = 0; index < planes.size(); ++index) {
      const std::size_t channel = index / area % channels;
      const std::size_t pixel = index / area / channels * area + index % area;
      const float x =
          pixels.values<std::uint8_t>()[pixel * channels + (image.bgr ? 2 - channel : channel)];
      const auto mean = static_cast<float>(image.mean[channel % image.mean.size()]);
      const auto deviation = static_cast<float>(image.std[channel % image.std.size()]);
      planes.values<T>()[index] = T((x / 255 - mean) / deviation);
    }
  });
  return planes;
}

}  // namespace ortlane::testing
