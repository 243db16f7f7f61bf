// Usage: first_run MODEL, for a model with a float input "x" and output "y", both [rows, 4].

#include <iostream>
#include <ortlane/ortlane.hpp>
#include <vector>

int main(int argc, char** argv) try {
  if (argc != 2) return 2;
  const auto model = ortlane::Model::load(argv[1]);
  const std::vector<float> x{1, 2, 3, 4};
  const auto out = model.run({{"x", ortlane::TensorView(x, {1, 4})}});
  for (const float value : out["y"].values<float>()) std::cout << value << '\n';
  std::cout << model.report().text();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
