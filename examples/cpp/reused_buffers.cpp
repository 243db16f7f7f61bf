// One input buffer and one output buffer for every call. On a GPU both are pinned.
// Usage: reused_buffers affine.onnx, whose answer is 2x + 1.

#include <algorithm>
#include <iostream>
#include <numeric>
#include <ortlane/ortlane.hpp>

int main(int argc, char** argv) try {
  if (argc != 2) return 2;
  const auto model = ortlane::Model::load(argv[1]);
  const ortlane::Slot slot = model.slot({{"x", {8, 4}}});
  const ortlane::Tensor buffer = model.buffer(ortlane::DType::float32, {8, 4});
  const std::span<float> x = slot.input("x").values<float>();
  const std::span<const float> y = buffer.values<float>();

  const ortlane::RunOptions options{.into = {{"y", buffer}}};
  for (int call = 0; call < 100; ++call) {
    std::iota(x.begin(), x.end(), static_cast<float>(call));
    slot.run({}, options);
    if (!std::ranges::equal(x, y, [](float in, float out) { return out == 2 * in + 1; })) {
      throw std::runtime_error("An answer is wrong.");
    }
  }
  std::cout << "100 calls through the same two buffers; the last y[0] is " << y[0] << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
