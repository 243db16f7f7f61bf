// Gives each tensor an order of its axes in memory, and each loop the order of variables that
// follows it. A matmul's columns go last, which for a convolution is NHWC. Every other result takes
// the order of its largest input, so NHWC spreads through a network by itself.

#include <algorithm>
#include <map>
#include <numeric>

#include "compiler/transforms/transforms.h"

namespace ortlane::compiler {
namespace {

// The stride of a variable that an index ignores, which says nothing of where it belongs.
constexpr std::int64_t kNoStride = -1;

/// The places of `strides`, from the largest stride to the smallest. One with `kNoStride` stays.
std::vector<std::size_t> outermost_first(const Shape& strides) {
  std::vector<std::size_t> order(strides.size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<std::size_t> known = order;
  std::erase_if(known, [&](std::size_t at) { return strides[at] == kNoStride; });
  std::vector<std::size_t> sorted = known;
  std::ranges::stable_sort(sorted, std::greater(), [&](std::size_t at) { return strides[at]; });
  for (std::size_t at = 0; at < known.size(); ++at) order[known[at]] = sorted[at];
  return order;
}

/// Dense strides for `shape`, whose axes lie in the same order as in `like`.
Shape strides_like(const Shape& shape, const Shape& like) {
  Shape strides(shape.size());
  std::int64_t stride = 1;
  const auto order = outermost_first(like);
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    strides[*axis] = stride;
    stride *= shape[*axis];
  }
  return strides;
}

/// The stride of each variable from `first` up to `end`.
Shape strides_in(const Index& place, std::size_t first, std::size_t end) {
  Shape strides;
  for (std::size_t id = first; id < end; ++id) {
    const std::int64_t stride = place.stride_of(static_cast<int>(id));
    strides.push_back(stride > 0 ? stride : kNoStride);
  }
  return strides;
}

/// Orders the parallel variables, or else the reduced ones, by their strides in `place`. Those with
/// an extent of 1 are dropped.
void sort_variables(Loop& loop, const Index& place, bool parallel) {
  const std::size_t first = parallel ? 0 : loop.parallel;
  const std::size_t end = parallel ? loop.parallel : loop.extents.size();
  std::vector<std::size_t> order(loop.extents.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::transform(outermost_first(strides_in(place, first, end)),
                         order.begin() + std::ptrdiff_t(first),
                         [&](std::size_t at) { return first + at; });
  Indices variables(order.size());
  Shape extents;
  for (const std::size_t id : order) {
    if (loop.extents[id] == 1 && id >= first && id < end) continue;
    variables[id] = Index::variable(static_cast<int>(extents.size()), loop.extents[id]);
    extents.push_back(loop.extents[id]);
  }
  if (parallel) loop.parallel -= loop.extents.size() - extents.size();
  loop.extents = extents;
  loop.rewrite(Rewriter(variables));
}

/// Makes the reduced variables run through `operand` in the order of memory.
void follow(Loop& loop, const Expr& operand, std::size_t first_to_split) {
  Index place = operand->indices.front();
  split_variables(loop, place, first_to_split);
  sort_variables(loop, place, false);
}

/// Rounds a matmul's depth up to whole chunks, with zeros.
void pad_depth(Loop& loop) {
  const MatmulAxes axes(loop);
  const std::int64_t depth = size_of(loop, axes.depth);
  if (depth % chunk_size(loop) == 0) return;
  const std::int64_t padded = ceil_div(depth, chunk_size(loop)) * chunk_size(loop);
  const Index step = Index::variable(static_cast<int>(loop.parallel), padded);
  Indices variables = variables_for(loop.extents);
  bind_variables(variables, loop, axes.depth, step);
  for (Expr& operand : loop.operands) {
    operand = select(in_range(step, depth), Rewriter(variables)(operand), zero(operand->dtype));
  }
  loop.extents.resize(loop.parallel);
  loop.extents.push_back(padded);
}

class LayoutChooser {
 public:
  explicit LayoutChooser(Program& program) : program_(program) {}

  void run() {
    for (Kernel& kernel : std::exchange(program_.kernels, {})) add(std::move(kernel.loops.front()));
    for (TensorInfo& tensor : program_.tensors) tensor.shape = {tensor.size()};
  }

 private:
  /// A tensor that has none yet gets the order of `like`, or else row-major order.
  const Shape& strides_of(TensorId id, Shape like = {}) {
    const TensorInfo& tensor = program_[id];
    if (tensor.role == Role::port || tensor.is_pinned) like.clear();
    like.resize(tensor.shape.size());
    return strides_.try_emplace(id, strides_like(tensor.shape, like)).first->second;
  }

  Index place_in(TensorId id, const Indices& indices) {
    Index place;
    for (std::size_t axis = 0; axis < indices.size(); ++axis) {
      place = place + indices[axis] * strides_of(id).at(axis);
    }
    return place;
  }

  Loop with_flat_loads(Loop loop) {
    loop.rewrite(Rewriter({}, [&](const Expr& leaf) {
      if (leaf->op != Op::load) return leaf;
      return load(leaf->tensor, leaf->dtype, {place_in(leaf->tensor, leaf->indices)});
    }));
    return loop;
  }

  /// Strides whose order the loop's result should have.
  Shape preferred_order(const Loop& loop) const {
    const bool multiplies = loop.kind == LoopKind::matmul || loop.kind == LoopKind::attention;
    Loop part = loop;
    if (multiplies) part.operands.resize(1, 0.0F);
    auto principal = principal_load(part, [&](TensorId id) { return !program_.is_constant(id); });
    Shape strides = strides_in(principal ? (*principal)->indices.front() : 0, 0, loop.parallel);
    if (!multiplies) return strides;
    std::ranges::replace(strides, kNoStride, INT64_MAX);
    for (const int id : MatmulAxes(loop).columns) strides[id] = 0;
    return strides;
  }

  /// A copy of a tensor, with one of its axes last in memory.
  TensorId copy_with_last(TensorId id, std::size_t axis) {
    const auto [entry, is_new] = copies_.try_emplace({id, axis});
    if (!is_new) return entry->second;
    const TensorInfo source = program_[id];
    const TensorId copy = entry->second = program_.add({source.dtype, source.shape});
    Shape like = strides_of(id);
    like[axis] = 0;
    strides_of(copy, like);
    add(map_loop(copy, source.shape, load(id, source.dtype, variables_for(source.shape)),
                 "Layout"));
    return copy;
  }

  /// Makes an operand contiguous along the depth, if a copy in another order does that.
  void make_copyable(Loop& loop, std::size_t operand) {
    const auto view = as_view(loop.operands[operand]);
    if (!view || program_.is_constant(view->load) || is_copyable(with_flat_loads(loop), operand))
      return;
    const Expr& source = view->load;
    for (std::size_t axis = 0; axis < source->indices.size(); ++axis) {
      if (source->indices[axis].stride_of(static_cast<int>(loop.extents.size()) - 1) != 1) continue;
      Loop changed = loop;
      changed.operands[operand] =
          select(view->condition,
                 load(copy_with_last(source->tensor, axis), source->dtype, source->indices),
                 zero(source->dtype));
      if (is_copyable(with_flat_loads(changed), operand)) loop = changed;
      return;
    }
  }

  Loop laid_out_matmul(Loop loop) {
    if (program_.is_constant(loop.operands[0])) {
      std::swap(loop.operands[0], loop.operands[1]);
      std::swap(loop.operand_types[0], loop.operand_types[1]);
    }
    // Packed weights can follow any order of the depth, such as that of a flattened NHWC image.
    Loop sorted = with_flat_loads(loop);
    if (const auto view = as_view(sorted.operands[0]);
        view && program_.is_constant(loop.operands[1])) {
      follow(sorted, view->load, loop.parallel);
      if (is_copyable(sorted, 0)) return sorted;
    }
    if (!is_tiled_matmul(loop)) return with_flat_loads(loop);
    make_copyable(loop, 0);
    if (!is_copyable_by_columns(program_.target, with_flat_loads(loop))) make_copyable(loop, 1);
    loop = with_flat_loads(loop);
    pad_depth(loop);
    return loop;
  }

  void add(Loop loop) {
    loop = loop.kind == LoopKind::matmul ? laid_out_matmul(loop) : with_flat_loads(loop);
    for (Store& store : loop.stores) {
      strides_of(store.tensor, preferred_order(loop));
      store.indices = {place_in(store.tensor, store.indices)};
    }
    if (const auto principal = principal_load(loop); principal && loop.kind == LoopKind::reduce) {
      follow(loop, *principal, 0);
    }
    sort_variables(loop, Index(loop.stores.front().indices.front()), true);
    program_.kernels.push_back({{std::move(loop)}});
  }

  Program& program_;
  std::map<TensorId, Shape> strides_;
  std::map<std::pair<TensorId, std::size_t>, TensorId> copies_;
};

}  // namespace

void choose_layouts(Program& program) { LayoutChooser(program).run(); }

}  // namespace ortlane::compiler
