// Loads a model from memory into a member, and reuses one output.

#include <onnxruntime_cxx_api.h>

#include <fstream>
#include <iterator>

#include "common.h"

namespace {

class Classifier {
 public:
  Classifier(const char* path, const char* device) {
    std::ifstream file(path, std::ios::binary);
    const std::vector<char> bytes{std::istreambuf_iterator<char>(file), {}};
    session_ = Ort::Session(env_, bytes.data(), bytes.size(), options_for(device));
  }

  const Ort::Value& classify(const Ort::Value& image) {
    const char* const from = "x";
    const char* const to = "y";
    session_.Run(Ort::RunOptions(), &from, &image, 1, &to, &scores_, 1);
    return scores_;
  }

 private:
  Ort::Env env_{ORT_LOGGING_LEVEL_ERROR, "from_bytes"};
  Ort::Session session_{nullptr};
  Ort::Value scores_{nullptr};
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  Classifier classifier(argv[1], argv[2]);
  Camera camera;
  for (int frame = 0; frame < kFrames; ++frame)
    print_answer(classifier.classify(camera.take(frame)));
}
