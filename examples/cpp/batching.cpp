// Threads that each send one row at a time. The model merges their calls into batches.
// Usage: batching batchable.onnx, whose answer is x0 + x1, x2 - x3.

#include <array>
#include <future>
#include <iostream>
#include <ortlane/ortlane.hpp>
#include <vector>

namespace {

constexpr int kThreads = 8;
constexpr int kCallsEach = 50;

void call_repeatedly(const ortlane::Model& model, float id) {
  for (int call = 0; call < kCallsEach; ++call) {
    const std::array<float, 4> x{id, 1, static_cast<float>(call), 2};
    const auto out = model.run({{"x", ortlane::TensorView(x, {1, 4})}});
    const auto y = out["y"].values<float>();
    if (y[0] != x[0] + x[1] || y[1] != x[2] - x[3]) throw std::runtime_error("An answer is wrong.");
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) return 2;
  using namespace std::chrono_literals;
  const auto model = ortlane::Model::load(argv[1], {.max_batch = 8, .max_delay = 2ms});
  std::vector<std::future<void>> callers;
  for (int id = 0; id < kThreads; ++id) {
    callers.push_back(
        std::async(std::launch::async, call_repeatedly, model, static_cast<float>(id)));
  }
  for (auto& caller : callers) caller.get();

  const ortlane::Stats stats = model.stats();
  std::cout << stats.requests << " calls ran as " << stats.batches << " batches\n";
  if (stats.batches >= stats.requests) throw std::runtime_error("No calls were merged.");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
