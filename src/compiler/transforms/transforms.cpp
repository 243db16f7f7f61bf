#include "compiler/transforms/transforms.h"

#include <algorithm>

namespace ortlane::compiler {
namespace {

constexpr std::pair<std::string_view, void (*)(Program&)> kTransforms[] = {
    {"attention", fuse_attention},
    {"appends", append_in_place},
    {"bounds", apply_bounds},
    {"requests", batch_requests},
    {"inline", inline_maps},
    {"layout", choose_layouts},
    {"split_reductions", split_reductions},
    {"epilogues", fuse_epilogues},
    {"siblings", merge_sibling_matmuls},
    {"groups", fuse_groups},
    {"pack_weights", pack_weights},
    {"memory", plan_memory},
};

void remove_dead_stores(Program& program) {
  std::vector<bool> is_read(program.tensors.size());
  for (auto kernel = program.kernels.rbegin(); kernel != program.kernels.rend(); ++kernel) {
    for (auto loop = kernel->loops.rbegin(); loop != kernel->loops.rend(); ++loop) {
      std::erase_if(loop->stores, [&](const Store& store) {
        return !is_read[store.tensor] && program[store.tensor].role != Role::port;
      });
      if (loop->stores.empty()) continue;
      for (const Expr& each : loop->loads()) is_read[each->tensor] = true;
    }
    std::erase_if(kernel->loops, [](const Loop& loop) { return loop.stores.empty(); });
  }
  std::erase_if(program.kernels, [](const Kernel& kernel) { return kernel.loops.empty(); });
}

/// The variable whose digit an atom is, with a size at which to split that variable.
std::optional<std::pair<int, std::int64_t>> split_point(const Atom& atom, const Loop& loop) {
  if (atom.kind != Atom::Kind::digit || atom.base.terms().size() != 1) return std::nullopt;
  const Atom& inner = *atom.base.terms().front().atom;
  if (inner.kind != Atom::Kind::variable) return std::nullopt;
  const std::int64_t extent = loop.extents[inner.id];
  const std::int64_t size = atom.divisor > 1 ? atom.divisor : atom.modulus;
  if (atom.base != Index::variable(inner.id, extent) || extent % size != 0) return std::nullopt;
  return std::pair(inner.id, size);
}

}  // namespace

void run_transforms(Program& program, const AfterPass& after_pass) {
  remove_dead_stores(program);
  if (after_pass) after_pass("lowering", program);
  for (const auto& [name, transform] : kTransforms) {
    transform(program);
    remove_dead_stores(program);
    if (after_pass) after_pass(name, program);
  }
}

Rewriter inliner_of(const Loop& map) {
  return Rewriter({}, [store = map.stores.front()](const Expr& leaf) {
    return leaf->tensor == store.tensor ? Rewriter(leaf->indices)(store.value) : leaf;
  });
}

void split_variables(Loop& loop, Index& index, std::size_t first) {
  for (const auto& term : index.terms()) {
    const auto point = split_point(*term.atom, loop);
    if (!point || std::cmp_less(point->first, first)) continue;
    const auto [id, size] = *point;
    loop.extents[id] /= size;
    loop.extents.insert(loop.extents.begin() + id + 1, size);
    if (std::cmp_less(id, loop.parallel)) ++loop.parallel;
    Indices variables = variables_for(loop.extents);
    variables[id] = variables[id] * size + variables[id + 1];
    variables.erase(variables.begin() + id + 1);
    loop.rewrite(Rewriter(variables));
    index = Rewriter(variables)(index);
    return split_variables(loop, index, first);
  }
}

std::vector<int> count_stores(const Program& program) {
  std::vector<int> counts(program.tensors.size());
  for (const Kernel& kernel : program.kernels) {
    for (const Loop& loop : kernel.loops) {
      for (const Store& store : loop.stores) ++counts[store.tensor];
    }
  }
  return counts;
}

void merge_into_producers(Program& program,
                          const std::function<bool(Kernel& into, const Kernel& next)>& merge) {
  std::vector<Kernel> kept;
  std::vector<std::set<std::size_t>> writers(program.tensors.size());
  std::vector<std::set<std::size_t>> readers(program.kernels.size());  // By place in `kept`.
  const auto raise = [&](std::size_t first, int first_level) {
    for (std::vector work{std::pair(first, first_level)}; !work.empty();) {
      const auto [at, level] = work.back();
      work.pop_back();
      if (kept[at].level >= level) continue;
      kept[at].level = level;
      for (const std::size_t reader : readers[at]) work.emplace_back(reader, level + 1);
    }
  };
  for (Kernel& kernel : program.kernels) {
    kernel.level = program.writes_constant(kernel) ? 0 : 1;
    std::set<std::size_t> producers;
    for (const TensorId id : kernel.reads())
      producers.insert(writers[id].begin(), writers[id].end());
    // No other producer can depend on the one of the highest level, so merging makes no cycle.
    const auto last = std::ranges::max_element(
        producers, {}, [&](std::size_t at) { return std::pair(kept[at].level, at); });
    const bool is_merged = last != producers.end() && !kernel.is_runtime_node() &&
                           !kept[*last].is_runtime_node() && merge(kept[*last], kernel);
    const std::size_t place = is_merged ? *last : kept.size();
    for (const TensorId id : kernel.writes()) {
      if (!program.is_constant(id)) writers[id].insert(place);
    }
    if (!is_merged) kept.push_back(std::move(kernel));
    producers.erase(place);
    for (const std::size_t producer : producers) {
      readers[producer].insert(place);
      raise(place, kept[producer].level + 1);
    }
  }
  std::ranges::stable_sort(kept, {}, [](const Kernel& kernel) {
    return std::pair(kernel.level, kernel.is_runtime_node());
  });
  program.kernels = std::move(kept);
}

}  // namespace ortlane::compiler
