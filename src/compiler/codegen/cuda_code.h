#pragma once

#include <list>

#include "compiler/backend.h"
#include "compiler/codegen/kernels.h"
#include "device/cuda/module.h"

namespace ortlane::compiler {

/// A candidate that has been compiled and loaded.
struct Implementation {
  Candidate candidate;
  GeneratedKernel kernel{};
  std::string image{};
  std::unique_ptr<cuda::Module> module{};
  std::unique_ptr<cuda::LibraryCall> library{};
  std::size_t product_bytes = 0;  ///< Of the library's product, if that goes to scratch memory.

  std::size_t scratch_bytes() const {
    return product_bytes + (library ? library->workspace_bytes() : 0);
  }
};

/// The kernels of a program that differ only in their tensors, and so share their code.
struct KernelFamily {
  struct Choice {
    const Implementation* implementation = nullptr;
    bool overlaps = false;  ///< It may start while the kernel before it still runs.
  };

  std::vector<std::size_t> kernels{};
  std::vector<Candidate> candidates{};  ///< Of the first of the kernels.
  std::list<Implementation> implementations{};
  Choice choice{};
};

class CudaCode final : public Code {
 public:
  /// Finds the families and their candidates, and loads nothing.
  CudaCode(const Program& program, std::size_t tilings);

  std::list<KernelFamily>& families() { return families_; }
  /// A name for the source of every family's first candidate.
  const std::string& key() const { return key_; }
  /// Loads an implementation that has its image. Throws if the GPU or the library cannot run it.
  void load(Device& device, Implementation& implementation) const;

  std::size_t scratch_bytes() const override;
  void enqueue(std::size_t first, std::size_t end, const Addresses& addresses,
               StreamHandle stream) const override;
  /// Queues these kernels. Any of ONNX Runtime's among them are left out.
  void enqueue(std::span<const std::size_t> kernels, const Addresses& addresses,
               StreamHandle stream) const;
  void release_unused() override;

  /// Memory that `release_unused` frees.
  std::unique_ptr<Block> trial_scratch;

 private:
  struct Member {
    const KernelFamily* family = nullptr;
    /// For each tensor of the family's first kernel, this kernel's.
    std::map<TensorId, TensorId> tensors{};
  };

  const Program& program_;
  std::list<KernelFamily> families_;
  std::vector<Member> members_;  ///< By kernel.
  std::string key_;
};

/// Times each family's implementations, and sets its choice. Returns a table of the times.
std::string choose_fastest(CudaCode& code, const Program& program, const Addresses& addresses,
                           Device& device, const std::stop_token& stop);

}  // namespace ortlane::compiler
