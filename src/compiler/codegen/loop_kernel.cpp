// Kernels for maps and reductions. A *team* of threads does a loop: the whole grid for a loop that
// is alone, and else a block or a warp for each group.

#include <algorithm>
#include <bit>

#include "compiler/codegen/kernels.h"
#include "core/text.h"

namespace ortlane::compiler {
namespace {

// Up to this many iterations are written out, so that their values can stay in registers.
constexpr std::int64_t kMaxWrittenRounds = 16;
constexpr std::int64_t kMaxPassedOnBytes = 24 << 10;

std::int64_t power_at_least(std::int64_t value) {
  return static_cast<std::int64_t>(
      std::bit_ceil(static_cast<std::uint64_t>(std::max<std::int64_t>(value, 1))));
}

/// A loop's iterations within one group, as *items*: vectors of `lanes` neighbouring iterations.
struct IterationSpace {
  const Loop* loop = nullptr;
  GroupBinding binding;
  std::vector<int> parallel{},
      reduced{};  ///< The ids of the variables that have more than one value.
  int vector_id = -1;
  std::int64_t lanes = 1;
  /// Neighbouring threads should take neighbouring reduced items, and not neighbouring results.
  bool reduces_rows = false;

  IterationSpace(const Loop& of, GroupBinding bound, std::int64_t most_lanes)
      : loop(&of), binding(std::move(bound)) {
    for (int id = 0; id < std::ssize(of.extents); ++id) {
      if (binding.extents[id] > 1)
        (std::cmp_less(id, of.parallel) ? parallel : reduced).push_back(id);
    }
    const auto principal = reduced.empty() ? std::nullopt : principal_load(of);
    const auto stride = [&](const std::vector<int>& ids) {
      const std::int64_t own =
          principal && !ids.empty() ? (*principal)->indices[0].stride_of(ids.back()) : 0;
      return own > 0 ? own : INT64_MAX;
    };
    reduces_rows = !reduced.empty() && stride(reduced) <= stride(parallel);
    const std::vector<int>& fastest = reduces_rows ? reduced : parallel;
    if (fastest.empty()) return;
    vector_id = fastest.back();
    for (lanes = most_lanes; binding.extents[vector_id] % lanes != 0;) lanes /= 2;
    if (reduces_rows && binding.extents[vector_id] == lanes && !parallel.empty())
      reduces_rows = false;
  }

  bool has_parallel_lanes() const { return std::cmp_less(vector_id, loop->parallel); }
  std::int64_t extent(int id) const { return binding.extents[id] / (id == vector_id ? lanes : 1); }
  std::int64_t items(const std::vector<int>& ids) const {
    std::int64_t count = 1;
    for (const int id : ids) count *= extent(id);
    return count;
  }
  std::int64_t items() const { return items(parallel) * items(reduced); }

  /// Narrows the vectors, until there are `wanted` items.
  void spread(std::int64_t wanted, std::int64_t least_lanes) {
    while (lanes > least_lanes && items() < wanted) lanes /= 2;
  }

  Indices variables(const Index& result, const Index& step, const Index& lane) const {
    Indices values = binding.base;
    for (const auto& [ids, item] : {std::pair(&parallel, result), std::pair(&reduced, step)}) {
      Shape extents;
      for (const int id : *ids) extents.push_back(extent(id));
      const Indices digits = unflatten(item, extents);
      for (std::size_t at = 0; at < ids->size(); ++at) {
        const int id = (*ids)[at];
        values[id] = values[id] + (id == vector_id ? digits[at] * lanes + lane : digits[at]);
      }
    }
    return values;
  }
};

/// One thread's item in one round. Past the end it repeats the last, and `condition` fails.
struct Item {
  Index index;
  std::string condition;
};

std::string both(const std::string& a, const std::string& b) {
  return a.empty() || b.empty() ? a + b : a + " && " + b;
}

class LoopWriter {
 public:
  /// The thread is `t` in a team of `threads`. With `spans_grid`, each block takes one round.
  LoopWriter(KernelWriter& writer, std::int64_t threads, bool spans_grid)
      : writer_(writer), threads_(threads), spans_grid_(spans_grid) {}

  std::int64_t blocks() const { return blocks_; }
  /// In a loop that spans the grid: the thread's item of results.
  const Index& own_item() const { return own_item_; }
  const std::string& declarations() const { return declarations_; }

  void map(const IterationSpace& space) {
    for_results("t", threads_, space.items(), 1, [&](const Item& item, const std::string&) {
      std::vector<Indices> lanes;
      for (std::int64_t lane = 0; lane < space.lanes; ++lane)
        lanes.push_back(space.variables(item.index, 0, lane));
      write_stores(writer_, *space.loop, lanes, {}, item.condition);
    });
  }

  /// `sharing` threads share each item of results.
  void reduce(const IterationSpace& space, std::int64_t sharing) {
    const std::int64_t results = threads_ / sharing;
    const std::int64_t distance = space.reduces_rows ? 1 : results;  // Between those that share.
    const auto digit = [&](std::int64_t stride, std::int64_t count) {
      return count == threads_ ? std::string("t") : format("t / {} % {}", stride, count);
    };
    const std::string own_result = digit(space.reduces_rows ? sharing : 1, results);
    const std::string own_step = digit(distance, sharing);
    const std::int64_t steps = space.items(space.reduced);
    for_results(own_result, results, space.items(space.parallel), ceil_div(steps, sharing),
                [&](const Item& result, const std::string& first) {
                  const std::vector<std::string> sums =
                      accumulate(space, result.index, own_step, sharing);
                  for (std::int64_t offset = distance;
                       offset < std::min<std::int64_t>(distance * sharing, 32); offset *= 2) {
                    for (const std::string& sum : sums)
                      add(space, sum, format("__shfl_xor_sync(~0U, {}, {})", sum, offset));
                  }
                  if (sharing > 1 && distance * sharing > 32) {
                    const std::int64_t in_warp = std::max<std::int64_t>(32 / distance, 1);
                    return finish_across_warps(space, sums, {own_result, results, first}, own_step,
                                               in_warp, sharing / in_warp);
                  }
                  std::vector<Indices> lanes;
                  std::vector<Expr> values;
                  for (const std::string& sum : sums) {
                    lanes.push_back(space.variables(result.index, 0, std::ssize(lanes)));
                    values.push_back(writer_.named(sum, sum_type(space)));
                  }
                  write_stores(writer_, *space.loop, lanes, values,
                               both(result.condition, sharing > 1 ? own_step + " == 0" : ""));
                });
  }

 private:
  using Round = std::function<void(const Item&, const std::string& first)>;

  struct Results {
    std::string own;
    std::int64_t count;
    std::string first;
  };

  static DType sum_type(const IterationSpace& space) {
    return is_float(space.loop->operands[0]->dtype) ? DType::float32 : DType::int64;
  }

  void add(const IterationSpace& space, const std::string& sum, const std::string& term,
           const std::string& condition = {}) {
    const std::string next =
        combined(combining_op(space.loop->reduction), sum_type(space), sum, term);
    writer_.line(format("{} = {};", sum,
                        condition.empty() ? next : format("{} ? {} : {}", condition, next, sum)));
  }

  Item item_at(const std::string& text, std::int64_t count, bool may_exceed, bool is_local) {
    if (!may_exceed) return {writer_.variable(text, count, is_local), {}};
    return {writer_.variable(format("min({}, {})", text, count - 1), count, is_local),
            format("{} < {}", text, count)};
  }

  /// Takes `count` items, `width` in each round. `own` is the thread's place in a round.
  void for_rounds(const std::string& own, std::int64_t width, std::int64_t count, bool writes_out,
                  const Round& body) {
    if (writes_out) {
      for (std::int64_t first = 0; first < count; first += width) {
        body(item_at(format("{} + {}", first, own), count, first + width > count, false),
             std::to_string(first));
      }
      return;
    }
    const std::string first = writer_.new_name('i');
    writer_.open(format("_Pragma(\"unroll 4\") for (int {0} = 0; {0} < {1}; {0} += {2})", first,
                        count, width));
    body(item_at(format("{} + {}", first, own), count, count % width != 0, true), first);
    writer_.close();
  }

  void for_results(const std::string& own, std::int64_t width, std::int64_t count,
                   std::int64_t inner_rounds, const Round& body) {
    if (!spans_grid_) {
      return for_rounds(
          own, width, count,
          count <= width || ceil_div(count, width) * inner_rounds <= kMaxWrittenRounds, body);
    }
    blocks_ = ceil_div(count, width);
    const std::string first = format("int(blockIdx.x) * {}", width);
    const Item item = item_at(format("{} + {}", first, own), count, count % width != 0, false);
    own_item_ = item.index;
    body(item, first);
  }

  /// Returns the names of the thread's partial results.
  std::vector<std::string> accumulate(const IterationSpace& space, const Index& result,
                                      const std::string& own, std::int64_t sharing) {
    const Loop& loop = *space.loop;
    const std::string identity =
        writer_.write(std::vector{identity_of(loop.reduction, sum_type(space))}).front();
    std::vector<std::string> sums(space.has_parallel_lanes() ? space.lanes : 1);
    for (std::string& sum : sums) {
      sum = writer_.new_name('s');
      writer_.line(format("{} {} = {};", type_name(sum_type(space)), sum, identity));
    }
    const std::int64_t steps = space.items(space.reduced);
    for_rounds(
        own, sharing, steps, steps <= sharing * kMaxWrittenRounds,
        [&](const Item& step, const std::string&) {
          std::vector<Expr> terms;
          for (std::int64_t lane = 0; lane < space.lanes; ++lane) {
            Rewriter bound(space.variables(result, step.index, lane));
            for (const Expr& operand : loop.operands) terms.push_back(bound(operand));
          }
          const std::vector<std::string> names = writer_.write(terms);
          for (std::size_t lane = 0; std::cmp_less(lane, space.lanes); ++lane) {
            const std::string& sum = sums[lane % sums.size()];
            if (loop.kind != LoopKind::matmul) {
              add(space, sum, names[lane], step.condition);
              continue;
            }
            const std::string next =
                sum_type(space) == DType::float32
                    ? format("fmaf({}, {}, {})", names[2 * lane], names[2 * lane + 1], sum)
                    : format("{} * {} + {}", names[2 * lane], names[2 * lane + 1], sum);
            writer_.line(format("if ({}) {} = {};",
                                step.condition.empty() ? "true" : step.condition, sum, next));
          }
        });
    return sums;
  }

  /// Each result has `parts` partial sums, each held by `in_warp` threads. One thread adds them up.
  /// A single result is added up by every thread, so that later loops find it in a register.
  void finish_across_warps(const IterationSpace& space, const std::vector<std::string>& sums,
                           const Results& results, const std::string& own_step,
                           std::int64_t in_warp, std::int64_t parts) {
    const std::int64_t lanes = std::ssize(sums);
    const std::int64_t count = results.count * lanes;
    const std::string table = writer_.new_name('r');
    declarations_ += format("__shared__ __align__(16) {} {}[{}][{}];\n", type_name(sum_type(space)),
                            table, parts, count);
    writer_.open(format("if ({} % {} == 0)", own_step, in_warp));
    for (std::int64_t lane = 0; lane < lanes; ++lane) {
      writer_.line(format("{}[{} / {}][{} * {} + {}] = {};", table, own_step, in_warp, results.own,
                          lanes, lane, sums[lane]));
    }
    writer_.close();
    writer_.line("__syncthreads();");
    const std::int64_t items = space.items(space.parallel);
    for_rounds("t", threads_, count, true, [&](const Item& element, const std::string&) {
      const std::string place = writer_.write(element.index);
      const std::string total = writer_.new_name('s');
      writer_.line(format("auto {} = {}[0][{}];", total, table, place));
      writer_.open(format("for (int part = 1; part < {}; ++part)", parts));
      add(space, total, format("{}[part][{}]", table, place));
      writer_.close();
      const Item result = item_at(format("{} + ({}) / {}", results.first, place, lanes), items,
                                  items % results.count != 0, true);
      write_stores(writer_, *space.loop, {space.variables(result.index, 0, element.index % lanes)},
                   {writer_.named(total, sum_type(space))},
                   both(element.condition, result.condition));
    });
  }

  KernelWriter& writer_;
  std::int64_t threads_;
  bool spans_grid_;
  std::int64_t blocks_ = 1;
  Index own_item_;
  std::string declarations_;
};

/// The most lanes that a vector should have: 16 bytes of the narrowest tensor that the kernel
/// streams through, within 8. All loops get the same, so that they meet the same elements.
std::int64_t widest_vector(const Program& program, const Kernel& kernel) {
  std::int64_t lanes = 4;
  for (const Loop& loop : kernel.loops) {
    const auto principal = principal_load(loop);
    if (principal && program[(*principal)->tensor].element_bytes() < 4) lanes = 8;
    if (loop.operands.empty() && program[loop.stores.front().tensor].element_bytes() < 4) lanes = 8;
  }
  return lanes;
}

/// Variant 1 has twice as many threads as the first guess, and variant 2 half as many.
std::int64_t varied(std::int64_t threads, int variant) {
  return variant == 0   ? threads
         : variant == 1 ? threads * 2
                        : std::max<std::int64_t>(threads / 2, 1);
}

/// A condition that holds if `condition` does for any values of the variables in `unknown`.
Expr may_hold(const Expr& condition, VariableSet unknown) {
  if ((condition->variables & unknown) == 0) return condition;
  if (condition->op != Op::logical_and && condition->op != Op::logical_or) return boolean(true);
  const Expr first = may_hold(condition->operands[0], unknown);
  const Expr second = may_hold(condition->operands[1], unknown);
  return condition->op == Op::logical_and ? first & second : either(first, second);
}

/// Whether a group may have an iteration that the loop needs.
Expr is_needed_in(KernelWriter& writer, const Loop& loop, const GroupBinding& group) {
  if (is_constant(loop.is_needed, 1)) return loop.is_needed;
  Indices variables = group.base;
  VariableSet unknown = 0;
  for (std::size_t id = 0; id < variables.size(); ++id) {
    const Index within = writer.variable("any", group.extents[id]);
    variables[id] = variables[id] + within;
    unknown |= within.variables();
  }
  return may_hold(Rewriter(variables)(loop.is_needed), unknown);
}

/// A block returns at once if `is_needed` holds for none of its threads.
GeneratedKernel finish_loops(GeneratedKernel launch, KernelWriter& writer, std::string start,
                             const Expr& is_needed) {
  const auto [weights, loads, body] = writer.take();
  if (!is_constant(is_needed, 1)) {
    const std::string result = writer.write(std::vector{is_needed}).front();
    const KernelWriter::Text test = writer.take();
    start += format("{}{}if (!__syncthreads_or({})) return wait_for_inputs(is_independent);\n",
                    test.before_wait, test.body, result);
  }
  const std::string members =
      format("INLINE void run() const {{\n{}{}wait_for_inputs(is_independent);\n{}{}}}\n", start,
             weights, loads, body);
  return finish_kernel(std::move(launch), writer, {}, members, "problem.run()");
}

GeneratedKernel generate_lone_loop(const Program& program, const Kernel& kernel, int variant) {
  const Loop& loop = kernel.loops.front();
  const std::int64_t processors = program.target.multiprocessors;
  const std::int64_t lanes = widest_vector(program, kernel);
  IterationSpace space(loop, bind_group(loop, 1, 0).value(), lanes);
  std::int64_t threads = 128;
  std::int64_t sharing = 1;
  if (loop.operands.empty()) {
    space.spread(processors * 128, lanes / 4);
    space.lanes = variant > 0 ? std::max<std::int64_t>(space.lanes / 2, 1) : space.lanes;
  } else {
    space.spread(processors * 64, lanes / 4);
    // As many threads as fill the GPU, and in a row at least as many as read whole sectors.
    const std::int64_t steps = power_at_least(space.items(space.reduced));
    sharing = std::max(power_at_least(processors * 256 / space.items(space.parallel)),
                       space.reduces_rows ? steps / 8 : 1);
    // Few long columns get narrower blocks, so that there are more, and more threads each, so that
    // all their loads of weights are in flight before the inputs are ready.
    const bool has_few_columns = !space.reduces_rows && steps > 128 * kMaxWrittenRounds &&
                                 space.items(space.parallel) < 2 * processors;
    const std::int64_t most = space.reduces_rows ? 512 : has_few_columns ? 256 : 128;
    sharing =
        std::min({varied(std::max<std::int64_t>(sharing, space.reduces_rows ? 8 : 1), variant),
                  steps, most});
    threads =
        std::max(threads, space.reduces_rows ? sharing : std::min<std::int64_t>(sharing * 4, 512));
  }
  KernelWriter writer(program, 96);
  LoopWriter loops(writer, threads, true);
  if (loop.operands.empty()) loops.map(space);
  if (!loop.operands.empty()) loops.reduce(space, sharing);
  Expr is_needed = boolean(false);
  for (std::int64_t lane = 0; lane < space.lanes; ++lane) {
    Rewriter bound(space.variables(loops.own_item(), 0, lane));
    is_needed = either(is_needed, bound(loop.is_needed));
  }
  return finish_loops({loop.name, {}, {}, loops.blocks(), threads}, writer,
                      loops.declarations() + "const int t = threadIdx.x;\n", is_needed);
}

/// How many of a team's threads share each result of a reduction.
std::int64_t sharing_in_team(const IterationSpace& space, std::int64_t team) {
  const std::int64_t results = power_at_least(space.items(space.parallel));
  if (results == 1) return team;
  const std::int64_t least = space.reduces_rows ? 2 : 1;
  return std::min(std::max(team / results, least), power_at_least(space.items(space.reduced)));
}

GeneratedKernel generate_groups(const Program& program, const Kernel& kernel, int variant) {
  std::int64_t work = 1;
  const std::int64_t lanes = widest_vector(program, kernel);
  for (const Loop& loop : kernel.loops)
    work = std::max(work, element_count(loop.extents) / kernel.groups / lanes);
  // A warp needs no barrier. Else a thread gets few items, unless there are groups enough to wait.
  const std::int64_t per_thread =
      work <= 128 || kernel.groups > 2 * program.target.multiprocessors ? 4 : 2;
  const std::int64_t team = std::clamp<std::int64_t>(
      varied(std::clamp<std::int64_t>(power_at_least(work / per_thread), 32, 512), variant), 32,
      1024);
  std::int64_t teams = team == 32 && kernel.groups > 4 * program.target.multiprocessors ? 4 : 1;
  while (kernel.groups % teams != 0) --teams;

  KernelWriter writer(program, team == 1024 ? 28 : team == 512 ? 64 : 96);
  const std::set<TensorId> reads = kernel.reads();
  std::map<TensorId, std::string> arrays;
  std::int64_t shared_bytes = 0;
  for (const TensorId id : kernel.writes()) {
    if (!reads.contains(id)) continue;
    const std::int64_t bytes =
        ceil_div(static_cast<std::int64_t>(program[id].bytes()) / kernel.groups, 16) * 16;
    std::string array;
    if (shared_bytes + teams * bytes <= kMaxPassedOnBytes) {
      shared_bytes += teams * bytes;
      array = writer.new_name('m');
      arrays[id] = format("__shared__ __align__(16) char {}[{}][{}];\n", array, teams, bytes);
    }
    writer.pass_on(id, program[id].size() / kernel.groups,
                   array.empty() ? array : array + "[team]");
  }
  LoopWriter loops(writer, team, false);
  const Index group = writer.variable(format("int(blockIdx.x) * {} + team", teams), kernel.groups);
  Expr is_needed = boolean(false);
  for (const Loop& loop : kernel.loops) {
    IterationSpace space(loop, bind_group(loop, kernel.groups, group).value(), lanes);
    is_needed = either(is_needed, is_needed_in(writer, loop, space.binding));
    space.spread(team, 1);
    writer.begin_loop(team == 32 ? "__syncwarp();" : "__syncthreads();");
    if (loop.operands.empty()) loops.map(space);
    if (!loop.operands.empty()) loops.reduce(space, sharing_in_team(space, team));
  }
  std::string start = loops.declarations();
  for (const auto& [id, declaration] : arrays) start += writer.is_reread(id) ? declaration : "";
  start += format("const int t = threadIdx.x % {0};\nconst int team = threadIdx.x / {0} % {1};\n",
                  team, teams);
  return finish_loops({kernel.loops.front().name, {}, {}, kernel.groups / teams, team * teams},
                      writer, start, is_needed);
}

}  // namespace

GeneratedKernel generate_loops(const Program& program, const Kernel& kernel, int variant) {
  return (kernel.loops.size() > 1 ? generate_groups : generate_lone_loop)(program, kernel, variant);
}

std::vector<Candidate> loop_candidates(const Program& program, const Kernel& kernel) {
  const Loop& loop = kernel.loops.front();
  int variants = 3;
  if (kernel.loops.size() == 1 && loop.operands.empty()) variants = loop.loads().size() > 8 ? 2 : 1;
  std::vector<Candidate> candidates;
  for (int variant = 0; variant < variants; ++variant) {
    candidates.push_back({format("loops {}", variant), [=, &program, &kernel] {
                            return generate_loops(program, kernel, variant);
                          }});
  }
  return candidates;
}

}  // namespace ortlane::compiler
