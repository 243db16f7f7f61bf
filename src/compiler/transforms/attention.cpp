// Finds attention by what it computes: a matmul whose rows are the softmax of any element-wise
// function of another matmul. Reshapes and transposes between them are only index arithmetic.

#include <algorithm>

#include "compiler/transforms/transforms.h"

namespace ortlane::compiler {
namespace {

// The kernel keeps a query and its result in registers.
constexpr std::int64_t kMaxHeadSize = 128;
// With fewer queries the tensor cores would mostly multiply padding. Several requests gain all the
// same, since they fill the GPU and each stops at its own last key.
constexpr std::int64_t kMinQueries = 4;
constexpr int kMaxInlinedMaps = 16;

Expr without_casts(const Expr& value) {
  const bool rounds = value->op == Op::cast && is_float(value->dtype);
  return rounds ? without_casts(value->operands[0]) : value;
}

Index last_size(const Loop& loop) {
  return loop.sizes.empty() ? loop.extents.back() : loop.sizes.back();
}

class AttentionFuser {
 public:
  explicit AttentionFuser(const Program& program)
      : program_(program), writers_(program.tensors.size()) {
    for (const Kernel& kernel : program.kernels) {
      for (const TensorId id : kernel.writes()) writers_[id] = &kernel.loops.front();
    }
  }

  std::optional<Loop> fuse(const Loop& product) const {
    const auto key = static_cast<int>(product.parallel);
    if (product.kind != LoopKind::matmul || product.extents.size() != product.parallel + 1)
      return {};
    Loop fused = product;
    fused.kind = LoopKind::attention;
    fused.name = "Attention";
    const std::optional<Expr> weights = softmax_load(product.operands[0], fused.nan_rows_give_zero);
    if (!weights) return {};
    const TensorId scores = *writers_[(*weights)->tensor]->softmax_of;
    const Indices& at = (*weights)->indices;
    const auto uses_key = [&](const Index& index) { return index.stride_of(key) != 0; };
    if (at.back() != Index::variable(key, program_[scores].shape.back()) ||
        std::ranges::count_if(at, uses_key) != 1 ||
        last_size(*writers_[(*weights)->tensor]) != last_size(product)) {
      return {};
    }
    const Expr score = with_maps_inlined(load(scores, program_[scores].dtype, at));
    for (const Expr& each : loads_in({&score, 1})) {
      Loop candidate = fused;
      if (take_scores(candidate, score, each) && suits_the_kernel(candidate)) return candidate;
    }
    return {};
  }

 private:
  bool is_map(TensorId id) const {
    return writers_[id] != nullptr && writers_[id]->kind == LoopKind::map &&
           !program_.is_constant(id);
  }

  /// The load of a softmax's result that `value` comes down to. PyTorch also replaces its NaNs.
  std::optional<Expr> softmax_load(Expr value, bool& replaces_nan) const {
    for (int round = 0; round < kMaxInlinedMaps; ++round) {
      const auto loads = loads_in({&value, 1});
      const auto open = std::ranges::find_if(loads, [&](const Expr& each) {
        return is_map(each->tensor) && !writers_[each->tensor]->softmax_of;
      });
      if (open == loads.end() || loads.size() > 2) break;
      value = inliner_of(*writers_[(*open)->tensor])(value);
    }
    value = without_casts(value);
    if (value->op == Op::select && is_constant(value->operands[1], 0)) {
      const Expr kept = value->operands[2];
      replaces_nan =
          value->operands[0] == compute(Op::logical_not, {compute(Op::equal, {kept, kept})});
      if (replaces_nan) value = without_casts(kept);
    }
    const bool found =
        value->op == Op::load && is_map(value->tensor) && writers_[value->tensor]->softmax_of;
    return found ? std::optional(value) : std::nullopt;
  }

  /// Inlines the maps that have an element for each score.
  Expr with_maps_inlined(Expr score) const {
    const std::int64_t size = program_[score->tensor].size();
    for (int round = 0; round < kMaxInlinedMaps; ++round) {
      const auto loads = loads_in({&score, 1});
      const auto open = std::ranges::find_if(loads, [&](const Expr& each) {
        return is_map(each->tensor) && program_[each->tensor].size() == size;
      });
      if (open == loads.end()) break;
      score = inliner_of(*writers_[(*open)->tensor])(score);
    }
    return score;
  }

  /// Completes `fused`, if `dots` loads the products of queries and keys.
  bool take_scores(Loop& fused, const Expr& score, const Expr& dots) const {
    const Loop* source = writers_[dots->tensor];
    if (source == nullptr || source->kind != LoopKind::matmul ||
        source->extents.size() != source->parallel + 1 ||
        source->operand_types != fused.operand_types || !last_size(*source).constant()) {
      return false;
    }
    const VariableSet key = variable_bit(static_cast<int>(fused.parallel));
    Indices variables = dots->indices;
    variables.push_back(
        Index::variable(static_cast<int>(fused.extents.size()), source->extents.back()));
    fused.extents.push_back(source->extents.back());
    if (!fused.sizes.empty()) fused.sizes.emplace_back(source->extents.back());
    Rewriter moved(variables);
    Expr query = moved(source->operands[0]);
    Expr keys = moved(source->operands[1]);
    if ((query->variables & key) != 0) std::swap(query, keys);
    if ((query->variables & key) != 0 || program_.is_constant(keys)) return false;
    const auto replace = [&](const Expr& leaf) {
      return leaf == dots ? moved(source->stores.front().value) : leaf;
    };
    fused.operands = {query, keys, fused.operands[1], Rewriter({}, replace)(score)};
    return true;
  }

  bool suits_the_kernel(const Loop& fused) const {
    const DType dtype = fused.operand_types[0];
    const MatmulAxes axes(fused);
    const bool has_enough_work = program_.requests > 1
                                     ? !program_.is_constant(fused.operands[kValue])
                                     : size_of(fused, axes.rows) >= kMinQueries;
    return is_float(dtype) && (dtype != DType::float32 || program_.target.uses_tf32()) &&
           fused.extents.back() <= kMaxHeadSize && size_of(fused, axes.columns) <= kMaxHeadSize &&
           has_enough_work;
  }

  const Program& program_;
  std::vector<const Loop*> writers_;
};

}  // namespace

void fuse_attention(Program& program) {
  const AttentionFuser fuser(program);
  for (Kernel& kernel : program.kernels) {
    if (auto fused = fuser.fuse(kernel.loops.front())) kernel.loops.front() = std::move(*fused);
  }
}

}  // namespace ortlane::compiler
