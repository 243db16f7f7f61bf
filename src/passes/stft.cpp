#include "runtime/stft.h"

#include <algorithm>

#include "passes/passes.h"
#include "platform/process.h"

namespace ortlane::passes {
namespace {

constexpr int kDefaultStftThreads = 8;

/// Empty unless the value is one known, positive whole number.
std::optional<std::int64_t> positive_integer(const ValueInfo& value) {
  const Integers elements = value.integers().value_or(Integers());
  return elements.size() == 1 && elements[0] > 0 ? std::optional(elements[0]) : std::nullopt;
}

}  // namespace

/// ONNX Runtime has STFT only for the CPU, and computes it on one thread. A kernel for the GPU
/// would round differently, and vocoders take the phases of frequencies that hold only rounding
/// errors: an exact STFT moves Kokoro's spectrum several times as far as rounding its inputs does.
int share_stft_among_threads(ModelEditor& graph) {
  const int threads =
      graph.threads() > 0 ? graph.threads() : std::min(platform::core_count(), kDefaultStftThreads);
  return graph.rewrite_nodes([&](const Node& node) {
    const ValueId window = node.input(2);
    if (!node.is("STFT") || graph[window ? window : node.input(0)].dtype != DType::float32)
      return false;
    const auto step = positive_integer(graph[node.input(1)]);
    const auto length = positive_integer(graph[node.input(3)]);
    if (!step || (!length && (node.input(3) || !window))) return false;
    const StftSettings settings{*step, length, bool(window), node.integer("onesided", 1) != 0};
    graph.add_kernel(node, window ? ValueIds{node.input(0), window} : ValueIds{node.input(0)},
                     node.output(), DType::float32, stft_on_threads(settings, threads));
    return true;
  });
}

}  // namespace ortlane::passes
