// Chooses tilings for matmul.cu, and writes the `Problem` for each.

#include <algorithm>
#include <cmath>

#include "compiler/codegen/kernels.h"
#include "core/text.h"

namespace ortlane::compiler {
namespace {

struct MatmulSizes {
  std::int64_t batch, rows, columns, chunks;
  bool has_weights;    ///< B is a constant.
  bool is_by_columns;  ///< The chunks of B run along its columns.
  bool copies_a;
};

struct Tiling {
  std::int64_t rows, columns;
  std::int64_t warps_m, warps_n, warps_k;
  std::int64_t chunks;  ///< Of the depth, in one stage.
  bool uses_wgmma = false;
  std::int64_t split = 1;  ///< Blocks that share a tile, as a cluster.
  std::int64_t stages = 0;
  bool separates_sums =
      false;  ///< From the stages in shared memory, which saves a cluster a barrier.

  std::int64_t threads() const { return 32 * warps_m * warps_n * warps_k; }
  std::int64_t stage_bytes() const { return (rows + columns) * chunks * 16; }
  std::int64_t sums_bytes() const { return warps_k * rows * (columns + 8) * 4; }
  std::int64_t shared_bytes() const {
    return separates_sums ? stages * stage_bytes() + sums_bytes()
                          : std::max(stages * stage_bytes(), sums_bytes());
  }
  std::int64_t depth_tiles(const MatmulSizes& sizes) const {
    return ceil_div(sizes.chunks, chunks * split);
  }
  std::int64_t blocks(const MatmulSizes& sizes) const {
    return sizes.batch * ceil_div(sizes.rows, rows) * ceil_div(sizes.columns, columns) * split;
  }
  std::string label() const {
    return format("{} {}x{}x{} warps {}x{}x{} split {} stages {}", uses_wgmma ? "wgmma" : "mma",
                  rows, columns, chunks, warps_m, warps_n, warps_k, split, stages);
  }
};

// Small tiles fill the GPU with a small product, and then give their warps a share of the depth.
// clang-format off
constexpr Tiling kTilings[] = {
    {16, 16, 1, 1, 8, 32}, {16, 32, 1, 1, 8, 32}, {32, 16, 1, 1, 8, 32}, {32, 32, 1, 1, 8, 32},
    {16, 16, 1, 1, 4, 8},  {32, 32, 2, 2, 2, 8},  {32, 32, 2, 1, 4, 16}, {32, 64, 1, 2, 4, 16},
    {32, 64, 2, 4, 1, 8},  {64, 16, 4, 1, 2, 8},  {64, 32, 2, 1, 4, 16}, {64, 32, 4, 2, 1, 8},
    {64, 64, 2, 2, 2, 8},  {64, 64, 4, 2, 1, 8},  {128, 16, 8, 1, 1, 8}, {128, 32, 4, 1, 2, 8},
    {128, 64, 4, 2, 1, 8}, {128, 128, 2, 4, 1, 8},
    {64, 32, 4, 1, 2, 16, true},  {64, 64, 4, 1, 2, 16, true},  {64, 64, 4, 1, 1, 8, true},
    {64, 96, 4, 1, 2, 16, true},  {64, 128, 4, 2, 1, 8, true},  {128, 32, 8, 1, 1, 8, true},
    {128, 48, 8, 1, 1, 8, true},  {128, 64, 8, 1, 1, 8, true},  {128, 80, 8, 1, 1, 8, true},
    {128, 96, 8, 1, 1, 8, true},  {128, 128, 8, 1, 1, 8, true}, {128, 192, 8, 1, 1, 8, true},
    {128, 256, 8, 1, 1, 8, true},
};
// clang-format on

/// A time in nanoseconds, which only decides what is worth timing. Its constants are fitted to 400
/// layers on an H200, where the best of its first four tilings is within 1% of the best of 28.
double estimate(const Target& target, const MatmulSizes& sizes, const Tiling& tiling,
                bool uses_fma) {
  const auto real = [](std::int64_t value) { return static_cast<double>(value); };
  const std::int64_t resident =
      std::clamp<std::int64_t>(target.shared_bytes / tiling.shared_bytes(), 1, 4);
  // A cluster must lie within one group of multiprocessors, which leaves some of those idle.
  const std::int64_t processors = target.multiprocessors * (tiling.split >= 4 ? 10 : 11) / 11;
  const std::int64_t blocks = ceil_div(tiling.blocks(sizes), processors);
  const double tiles = real(tiling.depth_tiles(sizes));
  const double copying = tiles * real(tiling.stage_bytes()) / 230;
  // Without wgmma, fragments come from shared memory once for each warp that needs them.
  const std::int64_t fragment_rows = tiling.rows * tiling.warps_n + tiling.columns * tiling.warps_m;
  const double fragments = tiling.uses_wgmma ? 0 : tiles * real(fragment_rows * tiling.chunks) / 45;
  const double rate = uses_fma ? 40 : tiling.uses_wgmma ? 310 : 240;
  const double multiplying = tiles * real(tiling.rows * tiling.columns * tiling.chunks) / rate;
  const double finishing = real(tiling.sums_bytes()) / (tiling.split > 1 ? 22 : 47);
  const double latency = 1350 + tiles * (sizes.copies_a ? 95 : 600) +
                         (tiles / real(tiling.stages) - 1) * 150 + (tiling.split > 1 ? 420 : 0) +
                         (resident == 1 ? 60 : 0);
  return real(blocks) * (copying + fragments + multiplying + finishing) +
         real(ceil_div(blocks, resident)) * latency;
}

std::vector<Tiling> feasible_tilings(const Target& target, const MatmulSizes& sizes,
                                     const Loop& loop) {
  const DType dtype = loop.operand_types[0];
  const bool has_wgmma = target.architecture == 90 && is_float(dtype) && !sizes.is_by_columns &&
                         (dtype != DType::float32 || loop.has_rounded_weights);
  std::vector<Tiling> tilings;
  for (Tiling tiling : kTilings) {
    if (tiling.uses_wgmma && !has_wgmma) continue;
    if (sizes.is_by_columns && tiling.columns < 8 * chunk_size(loop)) continue;
    for (; tiling.split <= (target.architecture >= 90 ? 8 : 1); tiling.split *= 2) {
      if (tiling.split > 1 &&
          (tiling.blocks(sizes) > 2 * target.multiprocessors ||
           (tiling.split - 1) * tiling.depth_tiles(sizes) * tiling.chunks >= sizes.chunks)) {
        continue;
      }
      // With half of the shared memory, a second block fits, of this kernel or of the next.
      for (const std::int64_t room : {target.shared_bytes / 2 - 1024, target.shared_bytes}) {
        const std::int64_t most = tiling.blocks(sizes) > 4 * target.multiprocessors ? 4 : 8;
        tiling.stages = std::min({room / tiling.stage_bytes(), tiling.depth_tiles(sizes), most});
        const std::int64_t least =
            std::min<std::int64_t>(tiling.depth_tiles(sizes), target.architecture >= 80 ? 3 : 2);
        tiling.separates_sums =
            tiling.split > 1 && tiling.stages * tiling.stage_bytes() + tiling.sums_bytes() <= room;
        if (tiling.stages < least || tiling.shared_bytes() > room) continue;
        tilings.push_back(tiling);
        break;
      }
    }
  }
  return tilings;
}

std::string operand_function(KernelWriter& writer, const Program& program, const Loop& loop,
                             std::size_t operand, bool is_by_columns) {
  const MatmulAxes axes(loop);
  const std::vector<int>& own = is_by_columns  ? axes.depth
                                : operand == 0 ? axes.rows
                                               : axes.columns;
  const std::vector<int>& along = is_by_columns ? axes.columns : axes.depth;
  const std::int64_t chunks = size_of(loop, along) / chunk_size(loop);
  const std::string heading = format("{}(int batch, int row, int chunk)", operand == 0 ? 'a' : 'b');
  const auto element = [&](std::int64_t lane) {
    Indices variables;
    bind_variables(variables, loop, axes.batch,
                   writer.variable("batch", size_of(loop, axes.batch)));
    bind_variables(variables, loop, own, writer.variable("row", size_of(loop, own)));
    bind_variables(variables, loop, along,
                   writer.variable("chunk", chunks) * chunk_size(loop) + lane);
    return Rewriter(variables)(loop.operands[operand]);
  };
  const auto view =
      is_by_columns || is_copyable(loop, operand) ? as_view(element(0)) : std::nullopt;
  if (!view)
    return packing_function(writer, heading, loop.operand_types.at(operand), chunk_size(loop),
                            element);
  const std::string is_present = writer.write(std::vector{view->condition}).front();
  const TensorId id = view->load->tensor;
  const Index& start = view->load->indices.front();
  // Past a run-time size, a chunk that counts as present may lie outside its tensor.
  const std::string address = program.sizes.empty()
                                  ? format("{} + {}LL * ({})", writer.pointer(id),
                                           16 / chunk_size(loop), writer.write(start))
                                  : writer.write_address(id, start, chunk_size(loop));
  const auto [indices, loads, body] = writer.take();
  return format("INLINE Chunk {} const {{\n{}{}return {{{}, {}}};\n}}\n", heading, indices, body,
                address, is_present);
}

/// `wgmma` names each of its accumulators, so its text depends on the tile's width.
std::string wgmma_function(DType dtype, std::int64_t columns) {
  std::vector<std::string> registers;
  std::vector<std::string> constraints;
  const std::int64_t count = columns / 2;
  for (std::int64_t at = 0; at < count; ++at) {
    registers.push_back(format("%{}", at));
    constraints.push_back(format("\"+f\"(d[{}][{}])", at / 4, at % 4));
  }
  const bool is_tf32 = dtype == DType::float32;
  const char* type = is_tf32 ? "tf32" : dtype == DType::float16 ? "f16" : "bf16";
  const std::string operands = is_tf32 ? format("{{%{}, %{}, %{}, %{}}}, %{}, 1, 1, 1", count,
                                                count + 1, count + 2, count + 3, count + 4)
                                       : format("%{}, %{}, 1, 1, 1, 0, 0", count, count + 1);
  return format(
      "static INLINE void wgmma(float (&d)[{}][4], {}, unsigned long long b) {{\n"
      "asm volatile(\"wgmma.mma_async.sync.aligned.m64n{}k{}.f32.{}.{} {{{}}}, {};\" : {} : {}, "
      "\"l\"(b));\n}}\n",
      columns / 8, is_tf32 ? "const unsigned (&a)[4]" : "unsigned long long a", columns,
      is_tf32 ? 8 : 16, type, type, join(registers), operands, join(constraints),
      is_tf32 ? R"("r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))" : R"("l"(a))");
}

GeneratedKernel generate_matmul(const Program& program, const Loop& loop, const MatmulSizes& sizes,
                                const Tiling& tiling) {
  // Vectors are as wide as the columns allow, while every thread still gets one.
  std::int64_t vector = program[loop.stores.front().tensor].element_bytes() >= 4 ? 4 : 8;
  while (sizes.columns % vector != 0 ||
         (vector > 2 && tiling.rows * tiling.columns / tiling.split < vector * tiling.threads())) {
    vector /= 2;
  }
  std::size_t operations = 0;
  visit(Loop{.stores = loop.stores}.expressions(), [&](const Expr&) { ++operations; });

  KernelWriter writer(program, 48);
  std::string members =
      format("using Sum = {};\nstatic constexpr Math kMath = {};\n",
             is_float(loop.operand_types[0]) ? "float" : "int", math_of(program.target, loop));
  members += format(
      "static constexpr int kRows = {}, kColumns = {}, kChunks = {}, kTileM = {}, kTileN = {}, "
      "kTileChunks = {},\n"
      "kTilesM = {}, kTilesN = {}, kDepthTiles = {}, kWarpsM = {}, kWarpsN = {}, kWarpsK = {}, "
      "kSplit = {},\n"
      "kStages = {}, kVector = {};\n"
      "static constexpr bool kUsesWgmma = {}, kHasWeights = {}, kByColumns = {}, kRoundsB = {}, "
      "kSeparatesSums = "
      "{}, kHasLightEpilogue = "
      "{};\n",
      sizes.rows, sizes.columns, sizes.chunks, tiling.rows, tiling.columns, tiling.chunks,
      ceil_div(sizes.rows, tiling.rows), ceil_div(sizes.columns, tiling.columns),
      tiling.depth_tiles(sizes), tiling.warps_m, tiling.warps_n, tiling.warps_k, tiling.split,
      tiling.stages, vector, tiling.uses_wgmma, sizes.has_weights, sizes.is_by_columns,
      !loop.has_rounded_weights, tiling.separates_sums, operations <= 12);
  members += operand_function(writer, program, loop, 0, false);
  members += operand_function(writer, program, loop, 1, sizes.is_by_columns);
  members += epilogue_function(writer, loop, sizes.columns / vector, vector);
  members += needed_function(writer, loop);
  if (tiling.uses_wgmma)
    members += wgmma_function(loop.operand_types[0], tiling.columns / tiling.warps_n);
  return finish_kernel(
      {loop.name, {}, {}, tiling.blocks(sizes), tiling.threads(), tiling.shared_bytes()}, writer,
      kernel_text("tensor_cores.cu") + kernel_text("matmul.cu"), members,
      "Matmul<Problem>{problem}.run()",
      tiling.split > 1 ? format("__cluster_dims__({})", tiling.split) : "");
}

}  // namespace

std::vector<Candidate> matmul_candidates(const Program& program, const Loop& loop,
                                         std::size_t count) {
  const MatmulAxes axes(loop);
  const std::int64_t depth = size_of(loop, axes.depth);
  const MatmulSizes sizes{
      size_of(loop, axes.batch),
      size_of(loop, axes.rows),
      size_of(loop, axes.columns),
      depth / chunk_size(loop),
      program.is_constant(loop.operands[1]) && !program.is_constant(loop.stores.front().tensor),
      !is_copyable(loop, 1) && is_copyable_by_columns(program.target, loop),
      is_copyable(loop, 0)};
  const bool uses_fma = loop.operand_types[0] == DType::float32 && !program.target.uses_tf32();
  std::vector<Tiling> tilings = feasible_tilings(program.target, sizes, loop);
  std::ranges::stable_sort(tilings, {}, [&](const Tiling& each) {
    return estimate(program.target, sizes, each, uses_fma);
  });
  tilings.resize(std::min(tilings.size(), count));
  std::vector<Candidate> candidates;
  for (const Tiling& tiling : tilings) {
    candidates.push_back({tiling.label(), [=, &program, &loop] {
                            return generate_matmul(program, loop, sizes, tiling);
                          }});
  }
  return candidates;
}

}  // namespace ortlane::compiler
