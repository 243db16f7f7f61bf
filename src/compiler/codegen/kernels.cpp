#include "compiler/codegen/kernels.h"

#include <algorithm>
#include <cctype>
#include <fstream>
#include <sstream>

#include "compiler/dump.h"
#include "core/text.h"

namespace ortlane::compiler {
namespace {

// CMake writes an entry for each .cu file.
constexpr std::pair<std::string_view, std::string_view> kKernelTexts[] = {
#include "kernel_texts.inc"
};

// The driver's limit on a kernel's arguments is 4 KiB.
constexpr std::size_t kMaxArguments = 500;

}  // namespace

std::vector<Candidate> candidates_for(const Program& program, const Kernel& kernel,
                                      std::size_t count) {
  const Loop& loop = kernel.loops.front();
  std::vector<Candidate> candidates;
  if (loop.kind == LoopKind::attention) {
    candidates = attention_candidates(program, loop);
  } else if (kernel.loops.size() == 1 && is_tiled_matmul(loop)) {
    candidates = matmul_candidates(program, loop, count);
    // The libraries take no size at run time.
    if (program.sizes.empty())
      std::ranges::move(library_candidates(program, loop), std::back_inserter(candidates));
  } else {
    candidates = loop_candidates(program, kernel);
  }
  if (program.writes_constant(kernel)) candidates.resize(1);
  return candidates;
}

std::string kernel_text(std::string_view file) {
  if (const auto folder = dump_folder()) {
    if (const std::ifstream edited(*folder / file); edited)
      return (std::ostringstream() << edited.rdbuf()).str();
  }
  return std::string(
      std::ranges::find(kKernelTexts, file, [](const auto& entry) { return entry.first; })->second);
}

GeneratedKernel finish_kernel(GeneratedKernel launch, const KernelWriter& writer,
                              std::string_view preamble, std::string_view members,
                              std::string_view call, std::string_view attributes) {
  launch.arguments = writer.arguments();
  if (launch.arguments.size() > kMaxArguments)
    fail(ErrorCode::unsupported, "a kernel reads too many tensors");
  std::erase_if(launch.name, [](unsigned char letter) { return std::isalnum(letter) == 0; });
  launch.name = "ortlane_" + launch.name;
  launch.source = format(
      "{}{}\nstruct Problem {{\nchar* p[{}];\nInteger is_independent;\n{}}};\n\n"
      "extern \"C\" __global__ void __launch_bounds__({}) {} {}(const Problem problem) {{\n"
      "{};\nfinish_after_predecessor(problem.is_independent);\n}}\n// {} blocks\n",
      kernel_text("common.cu"), preamble, launch.arguments.size(), members, launch.threads,
      attributes, launch.name, call, launch.blocks);
  return launch;
}

std::string math_of(const Target& target, const Loop& loop) {
  const auto [left, right] = loop.operand_types;
  if (left == DType::float32 && target.uses_tf32()) return "Math::tf32";
  if (is_float(left)) return format("Math::{}", to_string(left));
  return format("Math::{}8_{}8", left == DType::int8 ? 's' : 'u', right == DType::int8 ? 's' : 'u');
}

std::string packing_function(KernelWriter& writer, std::string_view heading, DType dtype,
                             std::int64_t count, const std::function<Expr(std::int64_t)>& element) {
  std::vector<Expr> values;
  for (std::int64_t at = 0; at < count; ++at) values.push_back(element(at));
  const std::vector<std::string> words = writer.pack(values, dtype);
  const auto [weights, loads, body] = writer.take();
  return format("INLINE Words<{}> {} const {{\n{}{}{}return {{{}}};\n}}\n", words.size(), heading,
                weights, loads, body, join(words));
}

std::string needed_function(KernelWriter& writer, const Loop& loop) {
  const MatmulAxes axes(loop);
  const bool varies_in_a_row = std::ranges::any_of(
      axes.columns, [&](int id) { return (loop.is_needed->variables & variable_bit(id)) != 0; });
  Indices variables;
  bind_variables(variables, loop, axes.batch, writer.variable("batch", size_of(loop, axes.batch)));
  bind_variables(variables, loop, axes.rows, writer.variable("row", size_of(loop, axes.rows)));
  const Expr is_needed = varies_in_a_row ? boolean(true) : Rewriter(variables)(loop.is_needed);
  const std::string result = writer.write(std::vector{is_needed}).front();
  const auto [indices, loads, body] = writer.take();
  return format(
      "static constexpr bool kSkipsRows = {};\n"
      "INLINE bool is_needed(int batch, int row) const {{\n{}{}return {};\n}}\n",
      !is_constant(is_needed, 1), indices, body, result);
}

std::string epilogue_function(KernelWriter& writer, Loop loop, std::int64_t items,
                              std::int64_t count) {
  const MatmulAxes axes(loop);
  const std::int64_t columns = size_of(loop, axes.columns);
  Indices variables;
  bind_variables(variables, loop, axes.batch, writer.variable("batch", size_of(loop, axes.batch)));
  bind_variables(variables, loop, axes.rows, writer.variable("row", size_of(loop, axes.rows)));
  // One more variable is the column itself, which may lie past the last one.
  const auto column_id = static_cast<int>(loop.extents.size());
  for (Store& store : loop.stores) {
    store.guard = store.guard & in_range(Index::variable(column_id, items * count), columns);
  }
  const bool sums_floats = is_float(loop.operand_types[0]);
  std::vector<Indices> lanes;
  std::vector<Expr> sums;
  for (std::int64_t lane = 0; lane < count; ++lane) {
    const Index column = writer.variable("item", items) * count + lane;
    bind_variables(variables, loop, axes.columns, column);
    lanes.push_back(variables);
    lanes.back().push_back(column);
    sums.push_back(writer.named(format("{}(sums[{}])", sums_floats ? "" : "Integer", lane),
                                sums_floats ? DType::float32 : DType::int64));
  }
  write_stores(writer, loop, lanes, sums);
  const auto [weights, loads, body] = writer.take();
  return format(
      "INLINE auto epilogue(int batch, int row, int item) const {{\n{}{}"
      "return [=, this](const {} (&sums)[{}]) {{\n{}}};\n}}\n",
      weights, loads, sums_floats ? "float" : "int", count, body);
}

}  // namespace ortlane::compiler
