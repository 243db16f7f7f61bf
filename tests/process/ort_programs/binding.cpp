// Binds each image, and reads the output that the session allocates.

#include <onnxruntime_cxx_api.h>

#include "common.h"

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const Ort::Env env(ORT_LOGGING_LEVEL_ERROR, "binding");
  Ort::Session session(env, argv[1], options_for(argv[2]));
  Ort::IoBinding binding(session);
  Camera camera;
  binding.BindOutput("y", camera.host);
  const Ort::RunOptions options;
  for (int frame = 0; frame < kFrames; ++frame) {
    binding.BindInput("x", camera.take(frame));
    binding.SynchronizeInputs();
    session.Run(options, binding);
    binding.SynchronizeOutputs();
    print_answer(binding.GetOutputValues().front());
  }
  std::cout << binding.GetOutputNames().front() << '\n';
}
