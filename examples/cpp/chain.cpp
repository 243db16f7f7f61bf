// Two models in a row. What the first makes stays on the device for the second.
// Usage: chain encoder.onnx head.onnx, whose answer is 16 times the sum of x's squares.

#include <array>
#include <iostream>
#include <ortlane/ortlane.hpp>

constexpr int kCalls = 10;

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  const ortlane::Pipeline both({ortlane::Model::load(argv[1]), ortlane::Model::load(argv[2])});
  for (int call = 0; call < kCalls; ++call) {
    const std::array<float, 4> x{static_cast<float>(call), 1, 2, 3};
    const auto out = both.run({{"x", ortlane::TensorView(x, {1, 4})}});
    if (out["y"].values<float>()[0] != 16 * (x[0] * x[0] + 14)) {
      throw std::runtime_error("An answer is wrong.");
    }
  }

  const auto downloaded = both.stats().bytes_downloaded;
  std::cout << kCalls << " calls downloaded " << downloaded << " bytes\n";
  if (downloaded != (both.device().on_host() ? 0 : kCalls * sizeof(float))) {
    throw std::runtime_error("Only the final outputs should have been downloaded.");
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
