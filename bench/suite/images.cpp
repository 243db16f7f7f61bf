#include <array>
#include <random>

#include "call_set.h"
#include "core/text.h"
#include "parts.h"

namespace ortlane {
namespace {

constexpr std::int64_t kSide = 224;
constexpr std::int64_t kArea = kSide * kSide;

/// Noisy squares of two colours. Random weights give all images of mere noise the same answer.
Tensor random_images(std::int64_t count) {
  Tensor images = Tensor::empty(DType::uint8, {count, kSide, kSide, 3});
  auto next = images.values<std::uint8_t>().begin();
  std::minstd_rand random(count);
  for (std::int64_t image = 0; image < count; ++image) {
    // The digits of the image's number, in base 6, make the first colour unlike any other image's.
    std::array<std::array<std::uint64_t, 3>, 2> colours{};
    for (std::int64_t channel = 0, rest = image; channel < 3; ++channel, rest /= 6) {
      colours[0][channel] = rest % 6 * 44;
      colours[1][channel] = random() % 224;
    }
    const auto width = static_cast<std::int64_t>(1 + random() % 16);
    for (std::int64_t pixel = 0; pixel < kArea; ++pixel) {
      const bool second = pixel / kSide / width % 2 + pixel % kSide / width % 2 == 2;
      for (const auto level : colours[second ? 1 : 0]) {
        *next++ = static_cast<std::uint8_t>(level + random() % 32);
      }
    }
  }
  return images;
}

Tensor as_floats(const Tensor& images, const Image& scaling) {
  const std::int64_t count = images.shape()[0];
  Tensor floats = Tensor::empty(DType::float16, {count, 3, kSide, kSide});
  const auto from = images.values<std::uint8_t>();
  auto next = floats.values<Float16>().begin();
  for (std::int64_t plane = 0; plane < count * 3; ++plane) {
    const std::int64_t channel = plane % 3;
    for (std::int64_t pixel = 0; pixel < kArea; ++pixel) {
      const double level = from[(plane / 3 * kArea + pixel) * 3 + channel] / 255.0;
      *next++ = Float16(static_cast<float>((level - scaling.mean[channel]) / scaling.std[channel]));
    }
  }
  return floats;
}

}  // namespace

void bench_images(const Setup& setup, Table& table) {
  const Image scaling{.mean = {0.485, 0.456, 0.406}, .std = {0.229, 0.224, 0.225}};
  const int rows = setup.scaled(64, 2);
  const Tensor images = random_images(2 * rows);
  const Inputs pixels{{"x", images}};
  const Inputs floats{{"x", as_floats(images, scaling)}};
  const RunFunction plain = setup.plain("resnet");
  const ExpectedOutputs expected_rows = expected_outputs(setup, plain, floats, rows);
  const CallSet ours = make_call_set(pixels, expected_rows, rows);
  const CallSet theirs = make_call_set(floats, expected_rows, rows);

  const Model model = setup.load("resnet", {.preprocess = {{"x", scaling}}});
  model.warm_up(ours.calls[0]);
  const auto threads = setup.scaled<std::vector<int>>({2, 4, 8}, {1});
  const auto results = benchmark_throughput(
      {with_best_callers(calling("plain", plain, theirs), threads, setup.time()),
       calling("ortlane", model, ours, setup.scaled(4, 2))},
      setup.time());
  table.row(format("resnet, batch {}, uint8, {} callers", rows, results[1].timing.callers),
            results[0], results[1], 1);
  if (setup.device == nullptr) return;
  const std::size_t float_bytes = rows_of(floats[0].tensor(), 0, 1).size_bytes();
  Table::fact(format("Bytes uploaded for an image: {:.0f}, and {} as floats. Target half",
                     results[1].bytes_uploaded, float_bytes),
              2 * results[1].bytes_uploaded <= static_cast<double>(float_bytes));
}

}  // namespace ortlane
