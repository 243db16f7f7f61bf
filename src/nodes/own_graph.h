#pragma once

#include <exception>
#include <string>
#include <vector>

#include "device/kernel.h"
#include "rewrite/graph.h"

namespace ortlane::nodes {

/// A graph that ONNX Runtime has optimised, in which kernels of ours take some nodes' places.
struct OwnGraph {
  /// `structure` must outlive it.
  explicit OwnGraph(const Structure& structure) : graph(structure, {}, no_peaks) {}

  /// For use during a sweep. The new node is named after `old`, whose output it gives.
  void replace(const rewrite::Node& old, rewrite::Names inputs, DType dtype, KernelOp computation);
  /// The same for a node that gives the first of `inputs` back if `check` accepts them, with no
  /// kernel. Returns the name of its output, which is for `reader`.
  std::string check(const rewrite::Node& reader, rewrite::Names inputs, DType dtype,
                    std::function<Shape(Feeds)> check);

  const rewrite::FindPeak no_peaks = [](const Weight&) { return 0.0F; };
  rewrite::Graph graph;
  std::vector<KernelOp> computations;
};

// Each pass returns how many places it has changed. docs/rewrites.md describes them.

int fuse_chains(OwnGraph& own);
int replace_convolutions(OwnGraph& own);
int guard_attention(OwnGraph& own);

/// Whether a run failed because such a guard stopped it.
bool is_guards_refusal(const std::exception& failure);

}  // namespace ortlane::nodes
