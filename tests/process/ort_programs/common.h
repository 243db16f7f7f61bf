#pragma once

// What the three programs share. Each takes a model from a float "x" [1,16,32,32] to floats, and
// "cpu", "cuda" or "cuda-graph".

#include <onnxruntime_cxx_api.h>

#include <array>
#include <cmath>
#include <iostream>
#include <string>
#include <vector>

constexpr std::array<std::int64_t, 4> kImageShape{1, 16, 32, 32};
constexpr int kFrames = 8;

inline Ort::SessionOptions options_for(const std::string& device) {
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1);
  options.SetGraphOptimizationLevel(ORT_ENABLE_EXTENDED);
  if (device != "cpu") {
    Ort::CUDAProviderOptions cuda;
    cuda.Update({{"use_tf32", "0"}, {"enable_cuda_graph", device == "cuda-graph" ? "1" : "0"}});
    options.AppendExecutionProvider_CUDA_V2(*cuda);
  }
  return options;
}

/// One buffer for every frame.
struct Camera {
  std::vector<float> pixels = std::vector<float>(std::size_t{16} * 32 * 32);
  Ort::MemoryInfo host = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);

  Ort::Value take(int frame) {
    for (std::size_t at = 0; at < pixels.size(); ++at) {
      pixels[at] = std::sin(static_cast<float>(at * (frame + 1)));
    }
    return Ort::Value::CreateTensor(host, pixels.data(), pixels.size(), kImageShape.data(), 4);
  }
};

inline void print_answer(const Ort::Value& answer) {
  const std::size_t count = answer.GetTensorTypeAndShapeInfo().GetElementCount();
  const auto* values = answer.GetTensorData<float>();
  std::cout << "answer " << count << ' ' << values[0] << ' ' << values[count - 1] << '\n';
}
