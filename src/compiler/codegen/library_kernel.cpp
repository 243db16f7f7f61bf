// Finds the matmuls that cuDNN or cuBLASLt can compute, and how much of their epilogue goes along.

#include <algorithm>

#include "compiler/codegen/kernels.h"
#include "core/text.h"

namespace ortlane::compiler {
namespace {

// Below this many products the libraries have not won, and loading their kernels takes long.
constexpr std::int64_t kLeastLibraryWork = std::int64_t{1} << 30;
constexpr int kLibraryChoices = 3;

Expr without_rounding(const Expr& value) {
  return value->op == Op::cast && is_float(value->dtype) ? without_rounding(value->operands[0])
                                                         : value;
}

class LibraryMatcher {
 public:
  LibraryMatcher(const Program& program, const Loop& loop)
      : program_(program), loop_(loop), axes_(loop), variables_(variables_for(loop.extents)) {
    op_ = {.dtype = loop.operand_types[0],
           .allows_tf32 = program.target.uses_tf32(),
           .rows = size_of(loop, axes_.rows),
           .columns = size_of(loop, axes_.columns),
           .depth = size_of(loop, axes_.depth)};
  }

  std::vector<Candidate> candidates() {
    const auto a = as_view(loop_.operands[0]);
    const auto b = as_view(loop_.operands[1]);
    if (!is_float(op_.dtype) || !axes_.batch.empty() || !a || !b || op_.columns % 8 != 0 ||
        element_count(loop_.extents) < kLeastLibraryWork || !is_copyable(loop_, 0)) {
      return {};
    }
    const auto b_is = [&](const Index& place) {
      return loop_.operands[1] == element(b->load->tensor, place);
    };
    op_.is_by_columns = b_is(place_of(axes_.depth) * op_.columns + place_of(axes_.columns));
    if (!op_.is_by_columns && !b_is(place_of(axes_.columns) * op_.depth + place_of(axes_.depth)))
      return {};
    operands_.a = a->load->tensor;
    operands_.b = b->load->tensor;
    const bool is_plain =
        loop_.operands[0] ==
        element(operands_.a, place_of(axes_.rows) * op_.depth + place_of(axes_.depth));
    if (!is_plain && (op_.is_by_columns || !match_convolution())) return {};
    Candidate candidate;
    if (!match_epilogue()) {
      op_.has_bias = op_.has_residual = op_.has_relu = false;
      operands_.result = scratch_tensor(program_);
      candidate.generate = [&program = program_, &loop = loop_, place = result_place()] {
        return epilogue_of(program, loop, place);
      };
    }
    candidate.library_operands = operands_;
    std::vector<Candidate> all;
    for (op_.choice = 0; op_.choice < kLibraryChoices; ++op_.choice) {
      candidate.label = format("{} {}", is_plain ? "cuBLASLt" : "cuDNN", op_.choice);
      candidate.library = op_;
      all.push_back(candidate);
    }
    return all;
  }

 private:
  Index place_of(const std::vector<int>& ids) const {
    Indices own;
    for (const int id : ids) own.push_back(variables_[id]);
    return flatten(own, extents_of(loop_, ids));
  }

  Index result_place() const {
    return place_of(axes_.rows) * op_.columns + place_of(axes_.columns);
  }
  Expr element(TensorId id, const Index& place) const { return load(id, op_.dtype, {place}); }

  /// Whether A is just what the convolution reads from a dense NHWC image.
  bool match_convolution() {
    if (!loop_.convolution) return false;
    const cuda::ConvGeometry& geometry = *loop_.convolution;
    const Indices pixel =
        unflatten(place_of(axes_.rows), {geometry.images, geometry.output[0], geometry.output[1]});
    const Indices tap = unflatten(place_of(axes_.depth),
                                  {geometry.window[0], geometry.window[1], geometry.channels});
    Index place = pixel[0];
    Expr inside = boolean(true);
    for (std::size_t axis = 0; axis < 2; ++axis) {
      const Index at = pixel[1 + axis] * geometry.stride.at(axis) +
                       tap[axis] * geometry.dilation.at(axis) - geometry.padding.at(axis);
      inside = inside & in_range(at, geometry.input.at(axis));
      place = place * geometry.input.at(axis) + at;
    }
    op_.convolution = geometry;
    return loop_.operands[0] == select(inside,
                                       element(operands_.a, place * geometry.channels + tap[2]),
                                       zero(op_.dtype));
  }

  /// Whether the one store is of the sum, a bias, a residual and a ReLU, in that order.
  bool match_epilogue() {
    const Store& store = loop_.stores.front();
    if (loop_.stores.size() > 1 || !is_constant(store.guard, 1) ||
        store.indices.front() != result_place() || program_[store.tensor].dtype != op_.dtype) {
      return false;
    }
    operands_.result = store.tensor;
    Expr rest = without_rounding(store.value);
    op_.has_relu = rest->op == Op::maximum && is_constant(rest->operands[1], 0);
    if (op_.has_relu) rest = without_rounding(rest->operands[0]);
    const auto take_addend = [&](const Index& place, TensorId& addend) {
      for (std::size_t side = 0; rest->op == Op::add && side < 2; ++side) {
        const Expr& term = rest->operands[side];
        if (term->op != Op::load || term != element(term->tensor, place)) continue;
        addend = term->tensor;
        rest = without_rounding(rest->operands[1 - side]);
        return true;
      }
      return false;
    };
    op_.has_residual = take_addend(result_place(), operands_.residual);
    op_.has_bias = take_addend(place_of(axes_.columns), operands_.bias);
    return rest->op == Op::accumulator;
  }

  static GeneratedKernel epilogue_of(const Program& program, const Loop& loop, const Index& place) {
    Program extended{program.target, program.tensors};
    const DType dtype = loop.operand_types[0];
    const TensorId sums = extended.add({dtype, {element_count(loop.parallel_extents())}});
    Loop map{.extents = loop.parallel_extents(),
             .parallel = loop.parallel,
             .stores = loop.stores,
             .name = "Epilogue"};
    map.rewrite(Rewriter({}, [&](const Expr& leaf) {
      return leaf->op == Op::accumulator ? load(sums, dtype, {place}) : leaf;
    }));
    return generate_loops(extended, {{map}}, 0);
  }

  const Program& program_;
  const Loop& loop_;
  MatmulAxes axes_;
  Indices variables_;
  cuda::LibraryOp op_;
  cuda::LibraryOperands<TensorId> operands_{-1, -1, -1, -1, -1};
};

}  // namespace

std::vector<Candidate> library_candidates(const Program& program, const Loop& loop) {
  return LibraryMatcher(program, loop).candidates();
}

}  // namespace ortlane::compiler
