// Chooses how attention.cu divides queries and keys among warps, and writes its `Problem`.

#include <algorithm>

#include "compiler/codegen/kernels.h"
#include "core/text.h"

namespace ortlane::compiler {
namespace {

struct AttentionTiling {
  std::int64_t fragments;  ///< Of 16 queries, in each warp.
  std::int64_t warps_q, warps_k;
  std::int64_t keys_at_once;

  auto operator<=>(const AttentionTiling&) const = default;
};

GeneratedKernel generate_attention(const Program& program, const Loop& loop,
                                   const AttentionTiling& tiling) {
  const MatmulAxes axes(loop);
  const DType dtype = loop.operand_types[0];
  const std::int64_t queries = size_of(loop, axes.rows);
  const std::int64_t keys = loop.extents[loop.parallel];
  const std::int64_t depth = loop.extents.back();
  const std::int64_t columns = size_of(loop, axes.columns);
  const std::int64_t chunk = chunk_size(loop);
  // Four threads share a row's depth, and eight a value's columns.
  const std::int64_t steps = ceil_div(depth, 4 * chunk);
  const std::int64_t width = ceil_div(columns, 16) * 2;

  KernelWriter writer(program, 128);
  const auto variables_with = [&](const Index& place_in_depth, const Index& column) {
    Indices variables;
    bind_variables(variables, loop, axes.batch,
                   writer.variable("batch", size_of(loop, axes.batch)));
    bind_variables(variables, loop, axes.rows, writer.variable("row", queries));
    bind_variables(variables, loop, axes.columns, column);
    variables[loop.parallel] = writer.variable("key", keys);
    variables.back() = place_in_depth;
    return variables;
  };
  const auto along_depth = [&](std::size_t operand) {
    return [&, operand](std::int64_t lane) {
      const Index at = writer.variable("chunk", 4 * steps) * chunk + lane;
      return select(in_range(at, depth), Rewriter(variables_with(at, 0))(loop.operands[operand]),
                    zero(dtype));
    };
  };
  const std::int64_t tiles = ceil_div(queries, 16 * tiling.fragments * tiling.warps_q);
  std::string members = format(
      "static constexpr Math kMath = {};\nstatic constexpr bool kNanRowsGiveZero = {}, "
      "kKeysFillTiles = {};\n"
      "static constexpr int kQueries = {}, kDepthSteps = {}, kValueWidth = {}, kTilesQ "
      "= {},\n"
      "kFragments = {}, kWarpsQ = {}, kWarpsK = {}, kKeysAtOnce = {};\n",
      math_of(program.target, loop), loop.nan_rows_give_zero,
      !loop.keys && keys % tiling.keys_at_once == 0, queries, steps, width, tiles, tiling.fragments,
      tiling.warps_q, tiling.warps_k, tiling.keys_at_once);
  members += packing_function(writer, "query(int batch, int row, int chunk)", dtype, chunk,
                              along_depth(kQuery));
  members += packing_function(writer, "key(int batch, int key, int chunk)", dtype, chunk,
                              along_depth(kKey));
  members += packing_function(
      writer, "value(int batch, int key, int part)", dtype, width, [&](std::int64_t lane) {
        return Rewriter(variables_with(0, writer.variable("part", 8) * width + lane))(
            loop.operands[kValue]);
      });

  const Expr dot = writer.named("dot", DType::float32);
  Rewriter scoring(variables_with(0, 0),
                   [&](const Expr& leaf) { return leaf->op == Op::accumulator ? dot : leaf; });
  const std::string score = writer.write(std::vector{scoring(loop.operands[kScore])}).front();
  const auto [weights, loads, body] = writer.take();
  members += format(
      "INLINE float score(int batch, int row, int key, float dot) const {{\n{}{}{}return {};\n}}\n",
      weights, loads, body, score);
  members += epilogue_function(writer, loop, 4, 2 * width);
  members += needed_function(writer, loop);
  const std::string count = writer.write(Rewriter(variables_with(0, 0))(loop.keys.value_or(keys)));
  members += format("INLINE unsigned keys(int batch) const {{\n{}return {};\n}}\n",
                    writer.take().before_wait, count);

  const std::int64_t state_bytes = tiling.fragments * (4 + 4 * width) * 4;
  return finish_kernel({loop.name,
                        {},
                        {},
                        size_of(loop, axes.batch) * tiles,
                        32 * tiling.warps_q * tiling.warps_k,
                        32 * tiling.warps_q * (tiling.warps_k - 1) * state_bytes},
                       writer, kernel_text("tensor_cores.cu") + kernel_text("attention.cu"),
                       members, "Attention<Problem>{problem}.run()");
}

}  // namespace

std::vector<Candidate> attention_candidates(const Program& program, const Loop& loop) {
  const MatmulAxes axes(loop);
  const std::int64_t queries = size_of(loop, axes.rows);
  const std::int64_t keys = loop.extents[loop.parallel];
  const std::int64_t row_chunks =
      ceil_div(std::max(loop.extents.back(), size_of(loop, axes.columns)), chunk_size(loop));
  std::vector<AttentionTiling> tilings;
  // From few warps that each do much, to enough of them to hide latency.
  for (const std::int64_t warps_per_processor : {4, 8, 2}) {
    for (const std::int64_t fragments : {1, 2}) {
      const std::int64_t tasks = size_of(loop, axes.batch) * ceil_div(queries, 16 * fragments);
      const std::int64_t wanted = warps_per_processor * program.target.multiprocessors;
      if (fragments > 1 && (row_chunks > 16 || size_of(loop, axes.columns) > 64 || queries < 32 ||
                            tasks * 4 < wanted))
        continue;
      AttentionTiling tiling{fragments, 1, 1, 16};
      while (tiling.warps_k < 8 && tasks * tiling.warps_k < wanted && tiling.warps_k * 16 < keys)
        tiling.warps_k *= 2;
      while (tiling.warps_q * tiling.warps_k < 8 && tiling.warps_q < 4 &&
             tiling.warps_q * 16 * fragments < queries &&
             tasks >= 2 * tiling.warps_q * program.target.multiprocessors) {
        tiling.warps_q *= 2;
      }
      if (keys > 16 * tiling.warps_k && row_chunks * fragments <= 16) tiling.keys_at_once = 32;
      if (std::ranges::count(tilings, tiling) == 0) tilings.push_back(tiling);
    }
  }
  if (keys <= 32 && tilings.front().warps_k > 1) tilings.push_back({1, 1, 1, 32});
  std::vector<Candidate> candidates;
  for (const AttentionTiling& tiling : tilings) {
    candidates.push_back(
        {format("queries {}x{} keys {}x{}", tiling.warps_q, 16 * tiling.fragments, tiling.warps_k,
                tiling.keys_at_once),
         [=, &program, &loop] { return generate_attention(program, loop, tiling); }});
  }
  return candidates;
}

}  // namespace ortlane::compiler
