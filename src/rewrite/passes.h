#pragma once

// Each pass returns how many places it has changed. docs/rewrites.md describes them.

#include "rewrite/graph.h"

namespace ortlane::rewrite {

int fuse_layer_norm(Graph& graph);
int fuse_attention(Graph& graph);
int fuse_skip_layer_norm(Graph& graph);
int fuse_bias_gelu(Graph& graph);
int fuse_hard_sigmoid(Graph& graph);
int use_global_pool(Graph& graph);
int reshape_unit_transposes(Graph& graph);

/// Whether `fuse_attention` made it, in this graph or an earlier form of it.
bool is_our_attention(const Node& node);
/// Undoes `fuse_attention`, in a graph whose weights have been folded since.
int spell_out_attention(Graph& graph);

/// Returns whether any matrix product or convolution is in float16 now.
bool convert_to_half(Graph& graph);

}  // namespace ortlane::rewrite
