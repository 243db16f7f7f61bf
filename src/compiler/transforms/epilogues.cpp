// Moves element-wise work into the loop that produces its input, and joins matmuls that share one.

#include <algorithm>

#include "compiler/transforms/transforms.h"

namespace ortlane::compiler {
namespace {

// A matmul keeps its epilogue's operands in registers, beside its accumulators.
constexpr std::size_t kMaxEpilogueLoads = 12;
constexpr int kMaxEpilogueDepth = 600;

/// The iteration of a map that reads a given element, and whether there is one.
struct Inverse {
  Indices variables;
  Expr exists = boolean(true);
};

/// Solves `read == place` for the variables of `map`. Empty unless `read` picks a box out of a
/// tensor, each element once, as a reshape, a transpose or a slice does.
std::optional<Inverse> invert(const Loop& map, const Index& read, const Index& place) {
  auto terms = read.terms();
  std::ranges::sort(terms, std::greater(), &Index::Term::coefficient);
  if (terms.size() != map.extents.size() || read.offset() < 0) return std::nullopt;
  Inverse inverse{Indices(terms.size())};
  std::int64_t outer = 0;
  const auto digit_of = [&](const Index& index, std::int64_t stride) {
    return (outer > 0 ? index % outer : index) / stride;
  };
  for (const auto& [atom, stride] : terms) {
    if (atom->kind != Atom::Kind::variable || stride < 0 || outer % stride != 0)
      return std::nullopt;
    const std::int64_t first = digit_of(read.offset(), stride).offset();
    const std::int64_t extent = map.extents[atom->id];
    if (outer > 0 && first + extent > outer / stride) return std::nullopt;
    const Index value = digit_of(place, stride) - first;
    inverse.exists = inverse.exists & in_range(value, extent);
    // Where the iteration exists this changes nothing, and it keeps all indices in their ranges.
    inverse.variables[atom->id] = value % extent;
    outer = stride;
  }
  inverse.exists = inverse.exists & in_range(digit_of(place, 1) - digit_of(read.offset(), 1), 1);
  return inverse;
}

bool append_epilogue(const Program& program, Loop& anchor, Loop map,
                     const std::vector<int>& store_counts) {
  const auto store_of = [&](const Expr& leaf) {
    const auto found = std::ranges::find(anchor.stores, leaf->tensor, &Store::tensor);
    return found != anchor.stores.end() ? &*found : nullptr;
  };
  const std::vector<Expr> loads = map.loads();
  const auto chosen = std::ranges::find_if(loads, store_of);
  const Store& source = *store_of(*chosen);
  if (anchor.kind != LoopKind::map && loads.size() + anchor.stores.size() > kMaxEpilogueLoads)
    return false;
  if (source.value->depth + map.stores.front().value->depth > kMaxEpilogueDepth) return false;
  Index read = (*chosen)->indices.front();
  // A concatenation or a padding has iterations past the end of its input, and the anchor has none.
  if (read.max() >= program[source.tensor].size()) return false;
  split_variables(map, read);
  const auto inverse = invert(map, read, source.indices.front());
  if (!inverse) return false;

  // Each load of what the anchor stores must be of the element that the same iteration stores.
  bool is_elementwise = true;
  map.rewrite(Rewriter({}, [&](const Expr& leaf) {
    const Store* store = store_of(leaf);
    if (store == nullptr) return leaf;
    is_elementwise &= store_counts[store->tensor] == 1 && leaf->indices.front() == read &&
                      store->indices == source.indices && store->guard == source.guard;
    return leaf;
  }));
  if (!is_elementwise) return false;
  map.rewrite(Rewriter(inverse->variables, [&](const Expr& leaf) {
    return store_of(leaf) != nullptr ? store_of(leaf)->value : leaf;
  }));
  map.stores.front().guard = source.guard & inverse->exists & map.stores.front().guard;
  anchor.is_needed = either(anchor.is_needed, map.is_needed);
  anchor.stores.push_back(map.stores.front());
  return true;
}

/// Whether the loop multiplies by weights whose columns are its last parallel variable.
bool has_plain_columns(const Program& program, const Kernel& kernel) {
  const Loop& loop = kernel.loops.front();
  if (loop.kind != LoopKind::matmul || program.writes_constant(kernel)) return false;
  const MatmulAxes axes(loop);
  return program.is_constant(loop.operands[1]) && axes.batch.empty() &&
         axes.columns == std::vector{static_cast<int>(loop.parallel) - 1} &&
         size_of(loop, axes.columns) % 8 == 0;
}

/// Appends the columns of `second` to `first`, if the two multiply the same rows.
bool append_columns(Loop& first, Loop second) {
  const std::size_t column = first.parallel - 1;
  Shape extents = second.extents;
  if (second.parallel != first.parallel || second.operands[0] != first.operands[0] ||
      second.operand_types != first.operand_types ||
      first.stores.size() + second.stores.size() > kMaxEpilogueLoads / 2) {
    return false;
  }
  extents[column] = first.extents[column];
  if (extents != first.extents) return false;
  extents[column] += second.extents[column];
  Indices variables = variables_for(extents);
  const Expr is_first = in_range(variables[column], first.extents[column]);
  for (Loop* loop : {&first, &second}) {
    loop->rewrite(Rewriter(variables));
    for (Store& store : loop->stores) {
      store.guard = store.guard & in_range(variables[column], loop->extents[column]);
    }
    variables[column] = variables[column] - loop->extents[column];
  }
  first.extents = extents;
  first.is_needed = either(first.is_needed, second.is_needed);
  first.operands[1] = select(is_first, first.operands[1], second.operands[1]);
  first.stores.insert(first.stores.end(), second.stores.begin(), second.stores.end());
  return true;
}

}  // namespace

void fuse_epilogues(Program& program) {
  const std::vector<int> store_counts = count_stores(program);
  merge_into_producers(program, [&](Kernel& into, const Kernel& next) {
    return next.loops.front().kind == LoopKind::map &&
           append_epilogue(program, into.loops.front(), next.loops.front(), store_counts);
  });
}

void merge_sibling_matmuls(Program& program) {
  std::vector<Kernel> kept;
  std::int64_t merged_bytes = 0;  // Merged weights have to be packed.
  for (Kernel& kernel : program.kernels) {
    bool is_merged = false;
    for (auto other = kept.rbegin();
         !is_merged && other != kept.rend() && other->level == kernel.level; ++other) {
      is_merged = merged_bytes < program.target.max_packed_bytes / 2 &&
                  has_plain_columns(program, kernel) && has_plain_columns(program, *other) &&
                  append_columns(other->loops.front(), kernel.loops.front());
    }
    if (is_merged) merged_bytes += weight_bytes(kernel.loops.front());
    if (!is_merged) kept.push_back(std::move(kernel));
  }
  program.kernels = std::move(kept);
}

}  // namespace ortlane::compiler
