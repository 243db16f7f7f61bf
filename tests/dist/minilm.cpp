// A user's program. Usage: minilm MODEL. It prints the model's answer for one sentence.

#include <cstdint>
#include <exception>
#include <iostream>
#include <ortlane/ortlane.hpp>
#include <vector>

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  try {
    // The exception comes from ONNX Runtime's parser, by way of the library.
    const auto program = ortlane::Model::load(argv[0]);
    return 3;
  } catch (const ortlane::Error&) {
    // The count is wrong if the library has a C++ runtime of its own.
    if (std::uncaught_exceptions() != 0) return 4;
  }

  const auto model = ortlane::Model::load(argv[1]);
  const std::vector<std::int64_t> ids{101, 7592, 2088, 102}, ones(4, 1), zeros(4, 0);
  const auto out = model.run({{"input_ids", ortlane::TensorView(ids, {1, 4})},
                              {"attention_mask", ortlane::TensorView(ones, {1, 4})},
                              {"token_type_ids", ortlane::TensorView(zeros, {1, 4})}});
  for (const float value : out["last_hidden_state"].values<float>()) std::cout << value << '\n';
}
