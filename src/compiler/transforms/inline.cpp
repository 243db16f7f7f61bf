// Decides which tensors are written to memory. Each other one is computed where it is read.

#include <algorithm>

#include "compiler/transforms/transforms.h"

namespace ortlane::compiler {
namespace {

// Computing this many operations again costs less than a kernel and a trip through memory.
constexpr int kMaxRecomputedOperations = 10;
// These bound a kernel's registers and compile time, and the recursion over its expressions.
constexpr std::size_t kMaxLoads = 200;
constexpr int kMaxExpressionDepth = 300;

/// Whether a product reads its operands so often that they should lie in memory. One with a few
/// rows passes over them once, as a decoder's step does over its cache.
bool multiplies_in_tiles(const Loop& loop) {
  constexpr std::int64_t kQueriesInWarp = 16;
  if (loop.kind != LoopKind::attention) return is_tiled_matmul(loop);
  return size_of(loop, MatmulAxes(loop).rows) >= kQueriesInWarp;
}

/// How the loops that stay read one tensor.
struct Demand {
  std::int64_t evaluations = 0;
  bool is_matrix = false;  ///< A matmul or an attention multiplies it.
  /// Its depth does not divide into 16 bytes for any of those, so they compute it anyway.
  bool is_unaligned = true;
  bool fits = true;  ///< No reader would grow too large by computing it.
};

class Inliner {
 public:
  explicit Inliner(Program& program)
      : program_(program),
        readers_(program.tensors.size()),
        operations_(program.tensors.size()),
        has_anchor_(program.tensors.size()) {
    for (const Kernel& kernel : program.kernels) survey(kernel.loops.front());
  }

  /// From the last loop to the first, so that all readers of a tensor are settled before it is.
  void run() {
    for (auto kernel = program_.kernels.rbegin(); kernel != program_.kernels.rend(); ++kernel) {
      Loop& loop = kernel->loops.front();
      if (should_inline(loop)) {
        inline_into_readers(loop);
      } else if (should_split(loop)) {
        split_concatenation(loop);
      } else {
        keep(std::move(loop));
      }
    }
    program_.kernels.clear();
    for (auto loop = kept_.rbegin(); loop != kept_.rend(); ++loop) {
      program_.kernels.push_back({{std::move(*loop)}});
    }
  }

 private:
  void survey(const Loop& loop) {
    const TensorId own = loop.stores.front().tensor;
    if (program_[own].role != Role::temporary) return;
    if (loop.kind != LoopKind::map) {
      has_anchor_[own] = true;
      return;
    }
    visit(loop.expressions(), [&](const Expr& value) {
      int cost = value->operands.empty() || value->op == Op::cast ? 0 : 1;
      if (value->op == Op::load) {
        cost = std::max(operations_[value->tensor], 1);
        const bool covers =
            loop.concatenation || program_[value->tensor].size() >= program_[own].size();
        if (covers && has_anchor_[value->tensor]) has_anchor_[own] = true;
      }
      operations_[own] = std::min(operations_[own] + cost, kMaxRecomputedOperations + 1);
    });
  }

  Demand demand_for(const Loop& map) const {
    const Store& store = map.stores.front();
    const auto count = [&](std::span<const Expr> roots) {
      return std::ranges::count(loads_in(roots), store.tensor,
                                [](const Expr& each) { return each->tensor; });
    };
    Demand demand;
    for (const std::size_t at : readers_[store.tensor]) {
      const Loop& reader = kept_[at];
      const std::vector<Expr> all = reader.expressions();
      const std::int64_t in_operands = count(reader.operands);
      const std::int64_t in_stores = count(std::span(all).subspan(reader.operands.size()));
      demand.evaluations += in_operands * element_count(reader.extents) +
                            in_stores * element_count(reader.parallel_extents());
      const bool multiplies =
          (reader.kind == LoopKind::matmul || reader.kind == LoopKind::attention) &&
          (multiplies_in_tiles(reader) || has_anchor_[store.tensor] ||
           program_.is_constant(store.tensor));
      if (multiplies &&
          count(std::span(all).first(std::min<std::size_t>(reader.operands.size(), kScore))) > 0) {
        demand.is_matrix = true;
        demand.is_unaligned &= reader.extents.back() % chunk_size(reader) != 0;
      }
      const int depth =
          std::ranges::max(all, {}, [](const Expr& each) { return each->depth; })->depth;
      demand.fits &=
          depth + store.value->depth <= kMaxExpressionDepth &&
          loads_in(all).size() + (in_operands + in_stores) * (std::ssize(map.loads()) - 1) <=
              kMaxLoads;
    }
    return demand;
  }

  bool should_inline(const Loop& loop) const {
    if (loop.kind != LoopKind::map) return false;
    const Store& store = loop.stores.front();
    const TensorInfo& tensor = program_[store.tensor];
    if (tensor.role == Role::port || tensor.is_pinned) return false;
    const auto view = as_view(store.value);
    if (view && view->load->dtype == tensor.dtype) return true;
    if (loop.loads().empty() && store.value->depth <= 3) return true;
    const Demand demand = demand_for(loop);
    // The slack is for a part of a concatenation, which its reader seems to evaluate throughout.
    const bool is_computed_once = demand.evaluations * 4 <= tensor.size() * 5;
    if (!demand.fits) return false;
    if (view && !demand.is_matrix) return true;
    if (tensor.role == Role::constant) {
      const auto& readers = readers_[store.tensor];
      if (readers.size() != 1) return false;
      const Loop& reader = kept_[*readers.begin()];
      // A matmul's weights are packed, which computes them once.
      if (demand.is_matrix) return reader.kind == LoopKind::matmul;
      return is_computed_once && program_.is_constant(reader.stores.front().tensor);
    }
    // What follows an anchor is stored at no cost, by the anchor's epilogue.
    const bool is_cheap =
        !has_anchor_[store.tensor] && operations_[store.tensor] <= kMaxRecomputedOperations;
    return demand.is_matrix ? is_cheap && demand.is_unaligned : is_cheap || is_computed_once;
  }

  void inline_into_readers(const Loop& map) {
    const std::vector<Expr> loads = map.loads();
    for (const std::size_t reader : readers_[map.stores.front().tensor]) {
      kept_[reader].rewrite(inliner_of(map));
      for (const Expr& each : loads) readers_[each->tensor].insert(reader);
    }
  }

  bool should_split(const Loop& loop) const {
    return loop.concatenation && has_anchor_[loop.stores.front().tensor];
  }

  /// Each part with an anchor gets a loop of its own, which can then become that anchor's epilogue.
  void split_concatenation(const Loop& whole) {
    const auto& [axis, parts] = *whole.concatenation;
    std::int64_t start = whole.extents[axis];
    std::int64_t end = start;
    for (std::size_t at = parts.size(); at-- > 0;) {
      start -= program_[parts[at]].shape[axis];
      if (at > 0 && !has_anchor_[parts[at]] && !has_anchor_[parts[at - 1]]) continue;
      Loop piece = whole;
      piece.extents[axis] = std::exchange(end, start) - start;
      Indices variables = variables_for(piece.extents);
      variables[axis] = variables[axis] + start;
      piece.rewrite(Rewriter(variables));
      keep(std::move(piece));
    }
  }

  void keep(Loop loop) {
    for (const Expr& each : loop.loads()) readers_[each->tensor].insert(kept_.size());
    kept_.push_back(std::move(loop));
  }

  Program& program_;
  std::vector<Loop> kept_;  ///< The last first.
  // The rest are by tensor.
  std::vector<std::set<std::size_t>> readers_;  ///< Places in `kept_`.
  std::vector<int> operations_;                 ///< With those of the maps before it.
  /// It is the result of a reduction or a matmul, its *anchor*, or an element-wise function of one.
  std::vector<bool> has_anchor_;
};

}  // namespace

void inline_maps(Program& program) { Inliner(program).run(); }

}  // namespace ortlane::compiler
