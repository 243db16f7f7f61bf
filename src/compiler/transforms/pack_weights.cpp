// Copies each matmul's weights into the form that its kernel is fastest on: contiguous along the
// depth, and rounded if they are TF32. ONNX Runtime's sessions keep the originals, so the copies
// are extra memory. Past `Target::max_packed_bytes`, weights that a kernel can read as they lie are
// left there.

#include <algorithm>

#include "compiler/transforms/transforms.h"

namespace ortlane::compiler {
namespace {

struct Packing {
  Loop* loop;
  bool rounds;
  bool is_optional;
  std::int64_t bytes;
};

std::vector<Packing> find_packings(Program& program) {
  std::vector<Packing> packings;
  for (Kernel& kernel : program.kernels) {
    for (Loop& loop : kernel.loops) {
      if (loop.kind != LoopKind::matmul || program.writes_constant(kernel) ||
          !program.is_constant(loop.operands[1])) {
        continue;
      }
      const bool rounds = loop.operand_types[1] == DType::float32 && program.target.uses_tf32() &&
                          kernel.loops.size() == 1 && is_tiled_matmul(loop);
      const bool fits = is_copyable(loop, 1);
      if (fits && !rounds) continue;
      packings.push_back({&loop, rounds, fits || is_copyable_by_columns(program.target, loop),
                          weight_bytes(loop)});
    }
  }
  return packings;
}

/// Makes the matmul read a new constant, and returns the loop that fills that.
Loop pack(Program& program, Loop& loop, bool rounds) {
  const MatmulAxes axes(loop);
  const Indices own = variables_for(loop.extents);
  Indices variables;
  Shape shape;
  Index place;
  for (const std::vector<int>& ids : {axes.batch, axes.columns, axes.depth}) {
    shape.push_back(size_of(loop, ids));
    bind_variables(variables, loop, ids, variables_for(shape).back());
    for (const int id : ids) place = place * loop.extents[id] + own[id];
  }
  const DType dtype = loop.operand_types[1];
  const Expr value = Rewriter(variables)(loop.operands[1]);
  const TensorId packed = program.add({dtype, {element_count(shape)}, Role::constant});
  Loop filling = map_loop(packed, shape, rounds ? compute(Op::round_tf32, {value}) : value, "Pack");
  filling.stores.front().indices = {flatten(variables_for(shape), shape)};
  loop.operands[1] = load(packed, dtype, {place});
  loop.has_rounded_weights = rounds;
  return filling;
}

}  // namespace

std::int64_t weight_bytes(const Loop& matmul) {
  return element_count(matmul.extents) / size_of(matmul, MatmulAxes(matmul).rows) * 16 /
         chunk_size(matmul);
}

void pack_weights(Program& program) {
  std::vector<Packing> packings = find_packings(program);
  std::ranges::stable_sort(
      packings, {}, [](const Packing& each) { return std::pair(each.is_optional, each.bytes); });
  std::vector<Kernel> filling;
  std::int64_t total = 0;
  for (const auto& [loop, rounds, is_optional, bytes] : packings) {
    total += bytes;
    if (!is_optional || total <= program.target.max_packed_bytes)
      filling.push_back({{pack(program, *loop, rounds)}});
  }
  const auto first_run = std::ranges::find_if_not(
      program.kernels, [&](const Kernel& kernel) { return program.writes_constant(kernel); });
  program.kernels.insert(first_run, filling.begin(), filling.end());
}

}  // namespace ortlane::compiler
