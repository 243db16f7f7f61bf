#pragma once

// The ways to compute one kernel of a program on CUDA.

#include "compiler/codegen/writer.h"
#include "device/cuda/library_calls.h"

namespace ortlane::compiler {

/// CUDA source with its launch. The kernel's one argument is an address for each of `arguments`,
/// followed by 64 bits that are not zero if it does not depend on the kernel before it.
struct GeneratedKernel {
  std::string name;
  std::string source;
  std::vector<TensorId> arguments;
  std::int64_t blocks = 1;
  std::int64_t threads = 1;
  std::int64_t shared_bytes = 0;
};

/// One way. With both parts, the library's product goes to `scratch`, and the kernel is its
/// epilogue.
struct Candidate {
  std::string label;  ///< It tells a kernel's candidates apart, in the cache and in dumps.
  /// Generates the source, which takes long enough to be left until it is needed.
  std::function<GeneratedKernel()> generate{};
  std::optional<cuda::LibraryOp> library{};
  cuda::LibraryOperands<TensorId> library_operands{};
};

/// Stands for a library's product, in scratch memory, among a candidate's tensors.
inline TensorId scratch_tensor(const Program& program) {
  return static_cast<TensorId>(program.tensors.size());
}

/// The likeliest winner first. `count` limits those that differ only in their tiling. The
/// candidates point into `program`.
std::vector<Candidate> candidates_for(const Program& program, const Kernel& kernel,
                                      std::size_t count);

std::vector<Candidate> loop_candidates(const Program& program, const Kernel& kernel);
std::vector<Candidate> matmul_candidates(const Program& program, const Loop& loop,
                                         std::size_t count);
std::vector<Candidate> attention_candidates(const Program& program, const Loop& loop);
std::vector<Candidate> library_candidates(const Program& program, const Loop& loop);

/// `variant` 0 is the first guess of how to divide the work among threads.
GeneratedKernel generate_loops(const Program& program, const Kernel& kernel, int variant);

/// The text of one of the .cu files in this folder.
std::string kernel_text(std::string_view file);

/// Completes a kernel. `members` go in the struct `Problem`, and `call` runs the object `problem`.
GeneratedKernel finish_kernel(GeneratedKernel launch, const KernelWriter& writer,
                              std::string_view preamble, std::string_view members,
                              std::string_view call, std::string_view attributes = {});

// For the kernels on tensor cores.

/// The enumerator of `Math`.
std::string math_of(const Target& target, const Loop& loop);
/// A member function that computes `count` elements, and returns them packed as `dtype`.
std::string packing_function(KernelWriter& writer, std::string_view heading, DType dtype,
                             std::int64_t count, const std::function<Expr(std::int64_t)>& element);
/// The members `kSkipsRows` and `is_needed(batch, row)`.
std::string needed_function(KernelWriter& writer, const Loop& loop);
/// The member `epilogue(batch, row, item)`, for `count` columns from `item * count` on. It loads
/// its operands, and returns a function that takes the sums.
std::string epilogue_function(KernelWriter& writer, Loop loop, std::int64_t items,
                              std::int64_t count);

}  // namespace ortlane::compiler
