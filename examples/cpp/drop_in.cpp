// A program written for Ort::Session, with that one line changed. It sends different images
// through one reused buffer. With ONNX Runtime's own graph option, Ort::Session cannot do that.
// Usage: drop_in MODEL [cuda], for a model from a float "x" [1,16,32,32] to a float "y".

#include <ortlane/inference_session.h>
#include <array>
#include <cmath>
#include <iostream>
#include <string>
#include <vector>

int main(int argc, char** argv) try {
  if (argc < 2) return 2;
  const Ort::Env env;
  Ort::SessionOptions options;
  if (argc > 2) {
    Ort::CUDAProviderOptions cuda;
    cuda.Update({{"enable_cuda_graph", "1"}});
    options.AppendExecutionProvider_CUDA_V2(*cuda);
  }
  const ortlane::InferenceSession session(env, argv[1], options);  // Was: Ort::Session.
  Ort::Session reference(env, argv[1], Ort::SessionOptions());

  std::vector<float> pixels(std::size_t{16} * 32 * 32);
  const std::array<std::int64_t, 4> shape{1, 16, 32, 32};
  const auto host = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  const auto image =
      Ort::Value::CreateTensor(host, pixels.data(), pixels.size(), shape.data(), shape.size());
  const char* const input = "x";
  const char* const output = "y";

  int wrong = 0;
  for (int frame = 1; frame <= 10; ++frame) {
    for (std::size_t at = 0; at < pixels.size(); ++at) {
      pixels[at] = std::sin(static_cast<float>(at * frame));
    }
    const auto ours = session.Run(Ort::RunOptions(), &input, &image, 1, &output, 1);
    const auto stock = reference.Run(Ort::RunOptions(), &input, &image, 1, &output, 1);
    const float answer = *ours[0].GetTensorData<float>();
    const float wanted = *stock[0].GetTensorData<float>();
    std::cout << "image " << frame << ": " << answer << ", on the CPU " << wanted << '\n';
    wrong += std::abs(answer - wanted) < 1e-2F ? 0 : 1;
  }
  const std::string& reason = session.fallback_reason();
  std::cout << (reason.empty() ? session.model().report().text() : reason + '\n');
  return wrong == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
