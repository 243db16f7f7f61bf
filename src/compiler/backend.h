#pragma once

// What makes a program runnable. The tests have a second back end, which interprets it on the host.

#include <stop_token>

#include "cache/cache.h"
#include "compiler/program.h"
#include "device/memory_budget.h"

namespace ortlane::compiler {

/// Where a run finds its tensors.
struct Addresses {
  std::vector<std::byte*> tensors;  ///< By `TensorId`.
  std::byte* scratch = nullptr;
};

/// A program's kernels, loaded on a device.
class Code : NonCopyable {
 public:
  virtual ~Code() = default;

  virtual std::size_t scratch_bytes() const { return 0; }
  /// Queues the kernels from `first` up to `end`. None of them is a node of ONNX Runtime.
  virtual void enqueue(std::size_t first, std::size_t end, const Addresses& addresses,
                       StreamHandle stream) const = 0;
  /// Frees what only building needed, which may wait on the whole device.
  virtual void release_unused() {}
};

struct BuildContext {
  /// Every tensor has memory. The constants that no kernel writes have their values.
  Addresses addresses{};
  std::shared_ptr<MemoryBudget> budget;
  const Cache* cache = nullptr;
  std::stop_token stop{};
  std::string name{};  ///< Starts the names of dumped files.
  /// How many tilings of each matmul are timed.
  std::size_t tilings = 4;
};

class Backend : NonCopyable {
 public:
  virtual ~Backend() = default;

  virtual Target target() const = 0;
  /// Also computes the constants. It waits for no stream but its own. `program` outlives the
  /// result.
  virtual std::unique_ptr<Code> build(const Program& program,
                                      const BuildContext& context) const = 0;
};

/// Generates CUDA, and chooses for each kernel the fastest of its candidates.
std::shared_ptr<const Backend> cuda_backend(Device& device, bool allows_tf32);

}  // namespace ortlane::compiler
