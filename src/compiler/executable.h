#pragma once

#include <map>

#include "compiler/backend.h"

namespace ortlane::compiler {

/// The device memory of a model's constants, by name. Its plans share each for as long as one needs
/// it.
using ConstantStore = std::map<std::string, std::weak_ptr<std::byte>>;

/// A program with its code and its constants. Any thread may run it.
class Executable : NonCopyable {
 public:
  /// Kernels between two of ONNX Runtime's nodes, with the ports that they use.
  struct Region {
    std::size_t first = 0;
    std::size_t end = 0;
    std::vector<TensorId> inputs{};
    std::vector<TensorId> outputs{};
  };

  /// `context` needs no addresses.
  Executable(Program program, const Backend& backend, ConstantStore& constants,
             BuildContext context);

  const Program& program() const { return program_; }
  const std::vector<Region>& regions() const { return regions_; }
  int kernel_count() const;
  /// It must keep its content from the first region to the last.
  std::size_t workspace_bytes() const { return program_.workspace_bytes + code_->scratch_bytes(); }

  /// `ports` has the address of each input of the region, and then of each output. With run-time
  /// sizes, those are the addresses of their entries in the port table.
  void enqueue(const Region& region, std::span<void* const> ports, void* workspace,
               StreamHandle stream) const;
  /// Calls `action` while runs read copies of the small float constants, in which each fraction is
  /// off by one rounding: by `relative` in float32. No other thread may run the program meanwhile.
  void with_perturbed_constants(double relative, unsigned seed,
                                const std::function<void()>& action);
  /// Frees what only building needed, which may wait on the whole device.
  void release_unused();

 private:
  std::set<TensorId> drop_kernels_of_stored_constants(const ConstantStore& constants);
  void place_tensors(const std::set<TensorId>& missing, BuildContext& context);
  void use_trial_table(Addresses& addresses, std::byte* table, const Stream& stream) const;
  void find_regions();
  std::set<TensorId> tensors_read_by_runs() const;

  Program program_;
  std::shared_ptr<MemoryBudget> budget_;
  std::map<TensorId, std::shared_ptr<std::byte>> constants_;
  std::unique_ptr<Block> trial_memory_;
  std::unique_ptr<Code> code_;
  std::vector<Region> regions_;
};

}  // namespace ortlane::compiler
