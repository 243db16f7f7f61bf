// Joins dependent loops in one kernel where they divide into independent groups, so that a block
// can take one group through all of them. That makes one kernel of a softmax or a normalisation,
// with a group for each row, and of a squeeze-and-excitation, with a group for each image.

#include <algorithm>
#include <numeric>

#include "compiler/transforms/transforms.h"

namespace ortlane::compiler {
namespace {

// The model of time counts the bytes that the busiest multiprocessor moves.
constexpr double kLaunchBytes = 100e3;   // What it could move in the time of one more launch.
constexpr double kLeastLoopBytes = 512;  // A group's loop costs this much, however small it is.
constexpr double kCoalescedRunBytes = 64;
constexpr double kCachedWeightCost = 0.25;  // For each group after its first, weights are in L1.
// Loops in one kernel find each other's inputs in the cache, which the model does not count.
constexpr double kAllowedSlowdown = 1.25;
constexpr std::size_t kMaxLoopsInKernel = 16;

/// The bytes that a loop moves over these extents, for weights and for other tensors.
std::pair<double, double> traffic_of(const Program& program, const Loop& loop,
                                     const Shape& extents) {
  std::array<double, 2> bytes{};
  const auto add = [&](TensorId id, VariableSet used) {
    auto count = static_cast<double>(program[id].element_bytes());
    for (int at = 0; at < std::ssize(loop.extents); ++at) {
      if ((used & variable_bit(at)) != 0) count *= static_cast<double>(extents[at]);
    }
    bytes.at(program.is_constant(id) ? 0 : 1) += count;
  };
  for (const Expr& each : loop.loads()) add(each->tensor, each->variables);
  for (const Store& store : loop.stores) add(store.tensor, store.indices.front().variables());
  return {bytes[0], bytes[1]};
}

/// Which share of each cache line that a group reads is its own.
double coalescing_of(const Program& program, const Loop& loop, const Shape& group_extents) {
  const auto principal = principal_load(loop);
  if (!principal) return 1;
  const auto run_bytes = [&](const Shape& extents) {
    std::int64_t run = 1;
    for (std::size_t round = 0; round < extents.size(); ++round) {
      for (int id = 0; id < std::ssize(extents); ++id) {
        if ((*principal)->indices.front().stride_of(id) == run) run *= extents[id];
      }
    }
    return std::min(static_cast<double>(run * program[(*principal)->tensor].element_bytes()),
                    kCoalescedRunBytes);
  };
  return run_bytes(group_extents) / run_bytes(loop.extents);
}

/// Infinite if the loops do not divide into that many groups. With 0 groups, a loop runs alone.
double cost_of(const Program& program, const std::vector<Loop>& loops, std::int64_t groups) {
  const int processors = program.target.multiprocessors;
  const auto rounds = static_cast<double>(ceil_div(groups, processors));
  double cost = 0;
  for (const Loop& loop : loops) {
    const auto binding = bind_group(loop, std::max<std::int64_t>(groups, 1), 0);
    if (!binding) return std::numeric_limits<double>::infinity();
    const auto [weights, others] = traffic_of(program, loop, binding->extents);
    if (groups == 0) {
      const std::int64_t blocks =
          std::min<std::int64_t>(element_count(loop.parallel_extents()), processors);
      return (weights + others) / static_cast<double>(blocks);
    }
    // Outside the tiled kernel, a matmul reads its weights again for each row.
    if (is_tiled_matmul(loop) && size_of(loop, MatmulAxes(loop).rows) != groups) {
      return std::numeric_limits<double>::infinity();
    }
    cost += rounds *
                std::max(others / coalescing_of(program, loop, binding->extents), kLeastLoopBytes) +
            weights * (1 + (rounds - 1) * kCachedWeightCost);
  }
  return cost;
}

/// Whether each tensor that the loops pass on divides into equal parts, one for each group alone.
bool are_independent(const Program& program, const Kernel& kernel,
                     const std::vector<int>& store_counts) {
  const std::set<TensorId> reads = kernel.reads();
  const std::set<TensorId> writes = kernel.writes();
  for (const Loop& loop : kernel.loops) {
    const Index group = Index::variable(static_cast<int>(loop.extents.size()), kernel.groups);
    const GroupBinding binding = bind_group(loop, kernel.groups, group).value();
    Indices variables = variables_for(binding.extents);
    std::ranges::transform(variables, binding.base, variables.begin(), std::plus());
    const auto stays_in_group = [&](TensorId id, const Index& place) {
      if (!reads.contains(id) || !writes.contains(id)) return true;
      const std::int64_t size = program[id].size();
      if (store_counts[id] != 1 || size % kernel.groups != 0) return false;
      return kernel.groups == 1 || Rewriter(variables)(place) / (size / kernel.groups) == group;
    };
    for (const Expr& each : loop.loads()) {
      if (!stays_in_group(each->tensor, each->indices.front())) return false;
    }
    for (const Store& store : loop.stores) {
      if (!stays_in_group(store.tensor, store.indices.front())) return false;
    }
  }
  return true;
}

bool append_loop(const Program& program, Kernel& into, const Loop& next,
                 const std::vector<int>& store_counts) {
  const Loop& first = into.loops.front();
  if (first.kind == LoopKind::attention || next.kind == LoopKind::attention ||
      is_tiled_matmul(first) || into.loops.size() >= kMaxLoopsInKernel) {
    return false;
  }
  // After a pooling, a small matmul is part of a gate. Elsewhere the tiled kernel has been as fast.
  if (is_tiled_matmul(next) && first.kind != LoopKind::reduce) return false;
  const double apart = cost_of(program, into.loops, into.loops.size() > 1 ? into.groups : 0) +
                       cost_of(program, {next}, 0);
  Kernel joined = into;
  joined.loops.push_back(next);
  std::int64_t common = 0;
  for (const Loop& loop : joined.loops)
    common = std::gcd(common, element_count(loop.parallel_extents()));
  std::set<std::int64_t, std::greater<>> divisors;
  for (std::int64_t each = 1; each * each <= common; ++each) {
    if (common % each == 0) divisors.insert({each, common / each});
  }
  // Smaller groups keep more in registers, so larger ones must be clearly better.
  double limit = apart * kAllowedSlowdown + kLaunchBytes;
  std::optional<std::int64_t> best;
  for (const std::int64_t groups : divisors) {
    joined.groups = groups;
    const double cost = cost_of(program, joined.loops, groups);
    if (cost > limit || !are_independent(program, joined, store_counts)) continue;
    best = groups;
    limit = cost * 0.6;
  }
  if (!best) return false;
  joined.groups = *best;
  into = std::move(joined);
  return true;
}

}  // namespace

void fuse_groups(Program& program) {
  const std::vector<int> store_counts = count_stores(program);
  merge_into_producers(program, [&](Kernel& into, const Kernel& next) {
    return append_loop(program, into, next.loops.front(), store_counts);
  });
}

}  // namespace ortlane::compiler
