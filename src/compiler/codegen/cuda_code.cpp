#include "compiler/codegen/cuda_code.h"

#include <algorithm>
#include <numeric>

#include "core/storage.h"

namespace ortlane::compiler {

CudaCode::CudaCode(const Program& program, std::size_t tilings)
    : program_(program), members_(program.kernels.size()) {
  std::map<std::string, std::pair<KernelFamily*, std::vector<TensorId>>> by_source;
  for (std::size_t at = 0; at < program.kernels.size(); ++at) {
    if (program.kernels[at].is_runtime_node()) continue;
    std::vector<Candidate> candidates = candidates_for(program, program.kernels[at], tilings);
    const GeneratedKernel first = candidates.at(0).generate();
    const std::string name = cache_key({{first.source}});
    auto& [family, arguments] = by_source[name];
    if (family == nullptr) {
      family = &families_.emplace_back(KernelFamily{.candidates = std::move(candidates)});
      arguments = first.arguments;
      key_ = cache_key({{key_, name}});
    }
    family->kernels.push_back(at);
    members_[at].family = family;
    for (std::size_t place = 0; place < arguments.size(); ++place) {
      members_[at].tensors[arguments[place]] = first.arguments[place];
    }
  }
}

void CudaCode::load(Device& device, Implementation& implementation) const {
  const DeviceGuard current(device);
  const Candidate& candidate = implementation.candidate;
  if (const auto& op = candidate.library) {
    const std::shared_lock no_capture(capture_lock());
    implementation.library =
        (op->convolution ? cuda::plan_cudnn_call : cuda::plan_cublas_call)(device, *op);
    if (candidate.generate)
      implementation.product_bytes = round_up(tensor_bytes(op->dtype, {op->rows, op->columns}));
  }
  if (!candidate.generate) return;
  const GeneratedKernel& kernel = implementation.kernel;
  const cuda::LaunchShape shape{static_cast<unsigned>(kernel.blocks),
                                static_cast<unsigned>(kernel.threads),
                                static_cast<unsigned>(kernel.shared_bytes)};
  implementation.module =
      std::make_unique<cuda::Module>(device, implementation.image, kernel.name, shape);
}

std::size_t CudaCode::scratch_bytes() const {
  std::size_t most = 0;
  for (const KernelFamily& family : families_)
    most = std::max(most, family.choice.implementation->scratch_bytes());
  return most;
}

void CudaCode::enqueue(std::size_t first, std::size_t end, const Addresses& addresses,
                       StreamHandle stream) const {
  std::vector<std::size_t> kernels(end - first);
  std::iota(kernels.begin(), kernels.end(), first);
  enqueue(kernels, addresses, stream);
}

void CudaCode::enqueue(std::span<const std::size_t> kernels, const Addresses& addresses,
                       StreamHandle stream) const {
  // Only a kernel of ours is known to let the next one start after its own inputs are complete.
  const Kernel* previous = nullptr;
  for (const std::size_t at : kernels) {
    const Member& member = members_[at];
    if (member.family == nullptr) continue;
    const auto address = [&](TensorId id) -> void* {
      if (id == scratch_tensor(program_)) return addresses.scratch;
      return id < 0 ? nullptr : addresses.tensors[member.tensors.at(id)];
    };
    const auto& [implementation, overlaps] = member.family->choice;
    if (implementation->library) {
      const auto& [a, b, bias, residual, result] = implementation->candidate.library_operands;
      implementation->library->launch(
          {address(a), address(b), address(bias), address(residual), address(result)},
          addresses.scratch + implementation->product_bytes, stream);
      previous = nullptr;
    }
    if (!implementation->module) continue;
    std::vector<std::uint64_t> arguments;
    for (const TensorId id : implementation->kernel.arguments) {
      arguments.push_back(reinterpret_cast<std::uintptr_t>(address(id)));
    }
    const Kernel& kernel = program_.kernels[at];
    const bool starts_early = overlaps && previous != nullptr;
    arguments.push_back(starts_early && previous != &kernel && previous->level == kernel.level ? 1
                                                                                               : 0);
    implementation->module->launch(arguments, starts_early, stream);
    previous = &kernel;
  }
}

void CudaCode::release_unused() {
  trial_scratch.reset();
  for (KernelFamily& family : families_) {
    family.candidates.clear();
    family.implementations.remove_if(
        [&](const Implementation& each) { return &each != family.choice.implementation; });
    family.implementations.front().image = family.implementations.front().kernel.source = {};
  }
}

}  // namespace ortlane::compiler
