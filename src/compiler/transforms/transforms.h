#pragma once

// The passes over a program. transforms.cpp lists them in order, and docs/compiler.md describes
// them.

#include "compiler/program.h"

namespace ortlane::compiler {

using AfterPass = std::function<void(std::string_view pass, const Program& program)>;

/// Takes a program from lowering to where kernels can be generated for it.
void run_transforms(Program& program, const AfterPass& after_pass = {});

void fuse_attention(Program& program);
void append_in_place(Program& program);
void apply_bounds(Program& program);
void batch_requests(Program& program);
void inline_maps(Program& program);
void choose_layouts(Program& program);
void split_reductions(Program& program);
void fuse_epilogues(Program& program);
void merge_sibling_matmuls(Program& program);
void fuse_groups(Program& program);
void pack_weights(Program& program);
void plan_memory(Program& program);

// What the passes share.

/// Replaces the loads of the tensor that `map` stores by the value that it stores.
Rewriter inliner_of(const Loop& map);

/// Splits the variables from `first` on whose digits `index` takes, and rewrites `index` too.
void split_variables(Loop& loop, Index& index, std::size_t first = 0);

/// Offers each kernel to the last of the kernels that it waits for. `merge` returns whether it has
/// taken `next` into `into`. Afterwards the kernels have their levels, and are sorted by them.
void merge_into_producers(Program& program,
                          const std::function<bool(Kernel& into, const Kernel& next)>& merge);

/// Of the second operand.
std::int64_t weight_bytes(const Loop& matmul);

/// For each tensor, how many stores write it.
std::vector<int> count_stores(const Program& program);

}  // namespace ortlane::compiler
