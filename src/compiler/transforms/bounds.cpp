// Makes loops over capacities right for the sizes at run time. Past a size a tensor holds anything,
// so a reduction must leave those elements out, and a loop need not compute them.

#include "compiler/transforms/transforms.h"

namespace ortlane::compiler {
namespace {

Expr all_in_range(const Loop& loop, const std::vector<int>& ids) {
  Expr inside = boolean(true);
  for (const int id : ids)
    inside = inside & in_range(Index::variable(id, loop.extents[id]), loop.sizes[id]);
  return inside;
}

void apply_bounds_to(const Program& program, Loop& loop) {
  std::vector<int> parallel;
  std::vector<int> reduced;
  for (int id = 0; id < std::ssize(loop.extents); ++id)
    (std::cmp_less(id, loop.parallel) ? parallel : reduced).push_back(id);
  if (loop.kind == LoopKind::matmul || loop.kind == LoopKind::attention) {
    // Their kernels skip whole rows only.
    for (const int id : MatmulAxes(loop).columns) std::erase(parallel, id);
  }
  // A constant is computed once, for every size.
  if (!program.is_constant(loop.stores.front().tensor))
    loop.is_needed = loop.is_needed & all_in_range(loop, parallel);
  if (loop.kind == LoopKind::attention) {
    if (!loop.sizes[loop.parallel].constant()) loop.keys = loop.sizes[loop.parallel];
    return;
  }
  for (Expr& operand : loop.operands) {
    const Expr nothing = loop.kind == LoopKind::matmul
                             ? zero(operand->dtype)
                             : identity_of(loop.reduction, operand->dtype);
    operand = select(all_in_range(loop, reduced), operand, nothing);
  }
}

}  // namespace

void apply_bounds(Program& program) {
  for (Kernel& kernel : program.kernels) {
    Loop& loop = kernel.loops.front();
    if (!loop.sizes.empty()) apply_bounds_to(program, loop);
    loop.sizes.clear();
  }
}

}  // namespace ortlane::compiler
