// NonZero, whose count stays on the device.
//
// While the graph is lowered, a count is a run-time size that the host has no value for. So a
// lowering that asks a question about it which its bounds do not settle fails, and so does one that
// gives it to a port, reduces over it or multiplies along it. `load_counts` then takes it out.

#include <algorithm>

#include "compiler/lowering/builder.h"

namespace ortlane::compiler {
namespace {

// Past the id of every size that the host knows.
constexpr int kFirstCountId = 1 << 20;
// Each index is found by a pass over the whole mask.
constexpr std::int64_t kMaxMaskElements = 4096;

bool is_made_of_count(const Atom& atom) {
  if (atom.kind == Atom::Kind::size) return atom.id >= kFirstCountId;
  return has_count(atom.base) || std::ranges::any_of(atom.factors, [](const auto& each) {
           return is_made_of_count(*each);
         });
}

Expr one_if(const Expr& condition) { return select(condition, integer(1), integer(0)); }

Selection select_by(Builder& builder, const Operand& mask) {
  const Index size = mask.size();
  require(mask.rank() > 0 && size != 0, "has an empty input");
  require(size.max() <= kMaxMaskElements, "has a mask of more than 4,096 elements");
  const Operand flat = builder.reshape(mask, {size});
  const auto is_set = [&](const Index& at) { return cast(builder.at(flat, {at}), DType::boolean); };
  const auto sum = [&](const Sizes& shape, const Builder::Term& condition) {
    const auto term = [&](const Indices& at, const Indices& i) { return one_if(condition(at, i)); };
    return builder.reduce(Reduction::sum, DType::int32, shape, {size}, term);
  };
  const Operand total = sum({}, [&](const Indices&, const Indices& i) { return is_set(i[0]); });
  const Operand set_so_far = sum({size}, [&](const Indices& at, const Indices& i) {
    return in_range(at[0] - i[0], size.max()) & is_set(i[0]);
  });
  const Index count =
      Index::size(kFirstCountId + static_cast<int>(builder.selections().size()), 0, size.max());
  const Operand places = sum({count}, [&](const Indices& at, const Indices& i) {
    return compute(Op::less_equal, {builder.at(set_so_far, i), integer(at[0])});
  });
  const auto index = [&](const Indices& at) {
    Expr place = builder.at(places, {at[1]});
    Expr chosen = integer(0);
    for (std::int64_t axis = std::ssize(mask.shape); axis-- > 0;) {
      if (mask.shape[axis] == 1) continue;
      const Expr extent = integer(mask.shape[axis]);
      chosen = select(in_range(at[0] - axis, 1), compute(Op::remainder, {place, extent}), chosen);
      place = place / extent;
    }
    return chosen;
  };
  return {mask, builder.at(total, {}),
          builder.map(DType::int64, {std::ssize(mask.shape), count}, index)};
}

/// Exporters search a mask once for each use, and the results must be known to have one size.
void lower_non_zero(NodeContext& ctx) {
  std::vector<Selection>& selections = ctx->selections();
  const auto known =
      std::ranges::find(selections, ctx[0].id, [](const Selection& each) { return each.mask.id; });
  if (known != selections.end()) return ctx.give(known->indices);
  ctx.give(selections.emplace_back(select_by(ctx.builder, ctx[0])).indices);
}

constexpr Lowering kSelectionLowerings[] = {{"NonZero", lower_non_zero}};

}  // namespace

Lowerings selection_lowerings() { return kSelectionLowerings; }

bool has_count(const Index& size) {
  return std::ranges::any_of(size.terms(),
                             [](const Index::Term& term) { return is_made_of_count(*term.atom); });
}

bool has_count(const Sizes& shape) {
  return std::ranges::any_of(shape, [](const Index& size) { return has_count(size); });
}

void load_counts(Program& program, const std::vector<Selection>& selections) {
  if (selections.empty()) return;
  const auto loaded = [&](const Index& size, int id) {
    if (id < kFirstCountId) return size;
    // Timing runs a kernel alone, when the count's memory may hold anything.
    const Expr count = maximum(selections[id - kFirstCountId].count, integer(0));
    return Index::of(minimum(count, integer(size.max())), size.max() + 1);
  };
  for (Kernel& kernel : program.kernels) {
    Loop& loop = kernel.loops.front();
    for (Index& size : loop.sizes) size = has_count(size) ? size.max() : size;
    if (is_fixed(loop.sizes)) loop.sizes.clear();
    loop.rewrite(Rewriter::of_sizes(loaded));
  }
}

}  // namespace ortlane::compiler
