// Describes a model, and calls plain Run.

#include <onnxruntime_cxx_api.h>

#include "common.h"

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const Ort::Env env(ORT_LOGGING_LEVEL_ERROR, "plain_run");
  Ort::Session session(env, argv[1], options_for(argv[2]));

  Ort::AllocatorWithDefaultOptions allocator;
  const Ort::ModelMetadata metadata = session.GetModelMetadata();
  const auto input = session.GetInputNameAllocated(0, allocator);
  const auto output = session.GetOutputNameAllocated(0, allocator);
  std::cout << metadata.GetGraphNameAllocated(allocator).get() << ' ' << metadata.GetVersion()
            << ' ' << session.GetInputCount() << ' ' << session.GetOverridableInitializerCount()
            << ' ' << input.get() << ' ' << output.get();
  const Ort::TypeInfo type = session.GetOutputTypeInfo(0);
  for (const auto size : type.GetTensorTypeAndShapeInfo().GetShape()) std::cout << ' ' << size;
  std::cout << '\n';

  Camera camera;
  const char* const from = input.get();
  const char* const to = output.get();
  for (int frame = 0; frame < kFrames; ++frame) {
    const Ort::Value image = camera.take(frame);
    print_answer(session.Run(Ort::RunOptions{nullptr}, &from, &image, 1, &to, 1).front());
  }
}
