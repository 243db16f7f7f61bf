#include "compiler/program.h"

#include <algorithm>
#include <limits>

namespace ortlane::compiler {
namespace {

bool is_contiguous(const Loop& loop, std::size_t operand, const std::vector<int>& along) {
  const std::int64_t size = chunk_size(loop);
  if (size_of(loop, along) % size != 0) return false;
  const auto next_id = static_cast<int>(loop.extents.size());
  const Index lane = Index::variable(next_id, size);
  const Index chunk = Index::variable(next_id + 1, size_of(loop, along) / size);
  Indices variables = variables_for(loop.extents);
  bind_variables(variables, loop, along, chunk * size + lane);
  const auto view = as_view(Rewriter(variables)(loop.operands.at(operand)));
  if (!view || view->load->dtype != loop.operand_types.at(operand)) return false;
  const Index start = view->load->indices.front() - lane;
  return ((start.variables() | view->condition->variables) & lane.variables()) == 0 &&
         start.step() % size == 0 && start.offset() % size == 0;
}

}  // namespace

Op combining_op(Reduction reduction) {
  constexpr std::array kOps{Op::add, Op::multiply, Op::minimum, Op::maximum};
  return kOps.at(static_cast<std::size_t>(reduction));
}

Expr identity_of(Reduction reduction, DType dtype) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  constexpr std::array kFloats{0.0F, 1.0F, kInfinity, -kInfinity};
  constexpr std::array<std::int64_t, 4> kIntegers{0, 1, INT64_MAX, INT64_MIN};
  const auto which = static_cast<std::size_t>(reduction);
  return is_float(dtype) ? Expr(kFloats.at(which)) : integer(kIntegers.at(which));
}

std::vector<Expr> Loop::expressions() const {
  std::vector<Expr> all = operands;
  for (const Store& store : stores) all.insert(all.end(), {store.value, store.guard});
  return all;
}

void Loop::rewrite(Rewriter rewriter) {
  for (Expr& operand : operands) operand = rewriter(operand);
  is_needed = rewriter(is_needed);
  if (keys) keys = rewriter(*keys);
  for (Store& store : stores) {
    store = {store.tensor, rewriter(store.indices), rewriter(store.value), rewriter(store.guard)};
  }
}

std::set<TensorId> Kernel::reads() const {
  std::set<TensorId> tensors;
  for (const Loop& loop : loops) {
    for (const Expr& each : loop.loads()) tensors.insert(each->tensor);
    VariableSet used = loop.is_needed->variables | loop.keys.value_or(0).variables();
    for (const Expr& each : loop.expressions()) used |= each->variables;
    for (const Store& store : loop.stores) {
      for (const Index& index : store.indices) used |= index.variables();
    }
    if ((used & kSizesBit) != 0) tensors.insert(kSizesTensor);
  }
  return tensors;
}

std::set<TensorId> Kernel::writes() const {
  std::set<TensorId> tensors;
  for (const Loop& loop : loops) {
    for (const Store& store : loop.stores) tensors.insert(store.tensor);
  }
  return tensors;
}

TensorId Program::add(TensorInfo tensor) {
  tensors.push_back(std::move(tensor));
  return static_cast<TensorId>(tensors.size()) - 1;
}

bool Program::is_constant(const Expr& value) const {
  return (value->variables & kSizesBit) == 0 &&
         std::ranges::all_of(loads_in({&value, 1}),
                             [&](const Expr& each) { return is_constant(each->tensor); });
}

bool Program::writes_constant(const Kernel& kernel) const {
  const auto& stores = kernel.loops.front().stores;
  return !stores.empty() && is_constant(stores.front().tensor);
}

Loop map_loop(TensorId tensor, const Shape& shape, const Expr& value, std::string name) {
  return {.extents = shape,
          .parallel = shape.size(),
          .stores = {{tensor, variables_for(shape), value}},
          .name = std::move(name)};
}

MatmulAxes::MatmulAxes(const Loop& loop) {
  const bool is_attention = loop.kind == LoopKind::attention;
  const auto& operands = loop.operands;
  VariableSet left = operands[0]->variables;
  VariableSet right = operands[1]->variables;
  if (is_attention) {
    left |= operands[kKey]->variables | operands[kScore]->variables;
    right |= operands[kValue]->variables;
  }
  for (int id = 0; id < std::ssize(loop.extents); ++id) {
    if (static_cast<std::size_t>(id) >= loop.parallel) {
      depth.push_back(id);
    } else if ((right & variable_bit(id)) == 0) {
      rows.push_back(id);
    } else {
      ((left & variable_bit(id)) != 0 ? batch : columns).push_back(id);
    }
  }
}

Shape extents_of(const Loop& loop, const std::vector<int>& ids) {
  Shape extents;
  for (const int id : ids) extents.push_back(loop.extents.at(id));
  return extents;
}

void bind_variables(Indices& variables, const Loop& loop, const std::vector<int>& ids,
                    const Index& place) {
  variables.resize(loop.extents.size());
  const Indices digits = unflatten(place, extents_of(loop, ids));
  for (std::size_t at = 0; at < ids.size(); ++at) variables[ids[at]] = digits[at];
}

std::optional<View> as_view(const Expr& value) {
  const bool is_guarded = value->op == Op::select && is_constant(value->operands[2], 0);
  View view{is_guarded ? value->operands[1] : value,
            is_guarded ? value->operands[0] : boolean(true)};
  if (view.load->op != Op::load || loads_in({&value, 1}).size() > 1) return std::nullopt;
  return view;
}

bool is_tiled_matmul(const Loop& loop) {
  if (loop.kind != LoopKind::matmul) return false;
  const MatmulAxes axes(loop);
  return std::min(size_of(loop, axes.rows), size_of(loop, axes.columns)) > 2;
}

bool is_copyable(const Loop& loop, std::size_t operand) {
  return is_contiguous(loop, operand, MatmulAxes(loop).depth);
}

bool is_copyable_by_columns(const Target& target, const Loop& loop) {
  const DType dtype = loop.operand_types[1];
  return is_float(dtype) && (dtype != DType::float32 || target.uses_tf32()) &&
         is_contiguous(loop, 1, MatmulAxes(loop).columns);
}

std::optional<Expr> principal_load(const Loop& loop, const std::function<bool(TensorId)>& counts) {
  std::optional<Expr> best;
  std::pair<std::int64_t, TensorId> best_rank;
  for (const Expr& each : loop.operands.empty() ? loop.loads() : loads_in(loop.operands)) {
    if (counts && !counts(each->tensor)) continue;
    std::pair<std::int64_t, TensorId> rank{1, each->tensor};
    for (int id = 0; id < std::ssize(loop.extents); ++id) {
      if ((each->variables & variable_bit(id)) != 0) rank.first *= loop.extents[id];
    }
    if (rank > best_rank) best = each, best_rank = rank;
  }
  return best;
}

std::optional<GroupBinding> bind_group(const Loop& loop, std::int64_t groups, const Index& group) {
  GroupBinding binding{Indices(loop.extents.size()), loop.extents};
  for (std::size_t id = 0; id < loop.parallel && groups > 1; ++id) {
    const std::int64_t share = std::min(groups, loop.extents[id]);
    if (groups % share != 0 || loop.extents[id] % share != 0) return std::nullopt;
    groups /= share;
    binding.extents[id] /= share;
    binding.base[id] = group / groups % share * binding.extents[id];
  }
  return groups == 1 ? std::optional(binding) : std::nullopt;
}

}  // namespace ortlane::compiler
