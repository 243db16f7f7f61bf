// Gives a long reduction with few results two stages, so that the first can fill the GPU.

#include <algorithm>

#include "compiler/transforms/transforms.h"

namespace ortlane::compiler {
namespace {

/// Into how many parts a reduction's outermost reduced variable should go, to fill the GPU.
std::int64_t parts_for(const Program& program, const Loop& loop) {
  constexpr std::int64_t kCoalescedBytes = 64;
  constexpr std::int64_t kBytesPerBlock = 24 << 10;
  const auto principal = principal_load(loop);
  if (loop.kind != LoopKind::reduce || !principal) return 1;
  const std::int64_t bytes = program[(*principal)->tensor].element_bytes();
  const bool along_rows =
      (*principal)->indices[0].stride_of(static_cast<int>(loop.extents.size()) - 1) == 1;
  const std::int64_t results_per_block = along_rows ? 1 : kCoalescedBytes / bytes;
  const std::int64_t blocks = ceil_div(element_count(loop.parallel_extents()), results_per_block);
  const std::int64_t block_bytes = element_count(loop.extents) * bytes / blocks;
  std::int64_t parts =
      std::min(block_bytes / kBytesPerBlock, 4 * program.target.multiprocessors / blocks);
  while (parts > 1 && loop.extents[loop.parallel] % parts != 0) --parts;
  return parts >= 4 ? parts : 1;
}

}  // namespace

void split_reductions(Program& program) {
  for (Kernel& kernel : std::exchange(program.kernels, {})) {
    Loop& loop = kernel.loops.front();
    if (const std::int64_t parts = parts_for(program, loop); parts > 1) {
      const Shape results = loop.parallel_extents();
      const std::int64_t count = element_count(results);
      const DType dtype = is_float(loop.operands[0]->dtype) ? DType::float32 : DType::int64;
      const TensorId partial =
          program.add({dtype,
                       {parts * count},
                       program.writes_constant(kernel) ? Role::constant : Role::temporary});

      // The part becomes the first parallel variable.
      Loop first = loop;
      first.extents.insert(first.extents.begin(), parts);
      first.extents[++first.parallel] /= parts;
      Indices variables = variables_for(first.extents);
      const Index part = variables.front();
      variables.erase(variables.begin());
      variables[loop.parallel] = variables[loop.parallel] + part * first.extents[first.parallel];
      first.rewrite(Rewriter(variables));
      first.stores = {{partial, {part * count + flatten(variables, results)}, accumulator(dtype)}};
      program.kernels.push_back({{std::move(first)}});

      loop.extents = results;
      loop.extents.push_back(parts);
      variables = variables_for(loop.extents);
      loop.operands = {
          load(partial, dtype, {variables.back() * count + flatten(variables, results)})};
    }
    program.kernels.push_back(std::move(kernel));
  }
}

}  // namespace ortlane::compiler
