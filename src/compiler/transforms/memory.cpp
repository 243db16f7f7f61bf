// Places the temporaries in one workspace, and names each computed constant after its content.

#include <algorithm>
#include <map>

#include "cache/cache.h"
#include "compiler/port_table.h"
#include "compiler/transforms/transforms.h"
#include "device/memory_budget.h"

namespace ortlane::compiler {
namespace {

/// In levels, since the kernels of one level may run at the same time.
struct Lifetime {
  TensorId tensor = -1;
  int first = 0;
  int last = 0;
  int kernels = 0;

  bool overlaps(const Lifetime& other) const { return first <= other.last && other.first <= last; }
};

std::vector<Lifetime> lifetimes_of_temporaries(const Program& program) {
  std::map<TensorId, Lifetime> by_tensor;
  for (const Kernel& kernel : program.kernels) {
    std::set<TensorId> used = kernel.reads();
    used.merge(kernel.writes());
    for (const TensorId id : used) {
      if (program[id].role != Role::temporary) continue;
      Lifetime& lifetime = by_tensor.try_emplace(id, Lifetime{id, kernel.level}).first->second;
      lifetime.last = kernel.level;
      ++lifetime.kernels;
    }
  }
  std::vector<Lifetime> lifetimes;
  for (const auto& [id, lifetime] : by_tensor) lifetimes.push_back(lifetime);
  return lifetimes;
}

}  // namespace

void plan_memory(Program& program) {
  if (!program.sizes.empty()) lay_out_port_table(program);
  for (const Kernel& kernel : program.kernels) {
    if (!program.writes_constant(kernel)) continue;
    const Loop& loop = kernel.loops.front();
    program[loop.stores.front().tensor].name = cache_key({{print(program, loop)}});
  }

  // The largest goes first, each to the lowest gap that is free for as long as it lives.
  std::vector<Lifetime> lifetimes = lifetimes_of_temporaries(program);
  std::ranges::stable_sort(lifetimes, std::greater(),
                           [&](const Lifetime& each) { return program[each.tensor].bytes(); });
  std::multimap<std::size_t, Lifetime> placed;
  for (const Lifetime& lifetime : lifetimes) {
    TensorInfo& tensor = program[lifetime.tensor];
    tensor.is_local = lifetime.kernels == 1;
    for (const auto& [offset, other] : placed) {
      if (offset >= tensor.offset + tensor.bytes()) break;
      if (!lifetime.overlaps(other)) continue;
      tensor.offset = std::max(tensor.offset, offset + round_up(program[other.tensor].bytes()));
    }
    placed.emplace(tensor.offset, lifetime);
    program.workspace_bytes =
        std::max(program.workspace_bytes, tensor.offset + round_up(tensor.bytes()));
  }
}

}  // namespace ortlane::compiler
