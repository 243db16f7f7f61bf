// The mean over an image, as in squeeze-and-excitation, becomes GlobalAveragePool. On CUDA that is
// one kernel, where ReduceMean sums in one and divides in another.

#include <algorithm>

#include "rewrite/passes.h"
#include "rewrite/patterns.h"

namespace ortlane::rewrite {

int use_global_pool(Graph& graph) {
  constexpr std::int64_t kRank = 4;
  return graph.sweep([&](const Node& mean) {
    const Fact& image = graph[mean.input(0)];
    if (!mean.is("ReduceMean") || image.rank() != kRank || !is_fusable(image.dtype)) return false;
    Integers axes = graph.facts().list(mean, "axes", 1).value_or(Integers());
    for (auto& axis : axes) axis += axis < 0 ? kRank : 0;
    if (!std::ranges::is_permutation(axes, Integers{2, 3})) return false;
    if (mean.integer("keepdims", 1) != 0) {
      graph.define({mean.output()}, "GlobalAveragePool", {mean.input(0)});
    } else {
      graph.define({mean.output()}, "Flatten",
                   {graph.compute("GlobalAveragePool", {mean.input(0)})});
    }
    return true;
  });
}

}  // namespace ortlane::rewrite
