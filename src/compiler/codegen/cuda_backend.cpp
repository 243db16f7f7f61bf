#include <algorithm>
#include <atomic>
#include <sstream>
#include <thread>

#include "compiler/codegen/cuda_code.h"
#include "compiler/dump.h"
#include "core/log.h"
#include "core/request.h"
#include "device/cuda/cuda_device.h"
#include "device/cuda/nvrtc.h"
#include "platform/lifetime.h"

namespace ortlane::compiler {
namespace {

// An entry of the cache has this file, with a line for each family, and the winners' machine code.
constexpr const char* kChoicesFile = "choices";

std::string file_of(const GeneratedKernel& kernel) { return cache_key({{kernel.source}}); }

class CudaBuild {
 public:
  CudaBuild(Device& device, const Program& program, const BuildContext& context)
      : device_(device),
        program_(program),
        context_(context),
        nvrtc_(cuda::Nvrtc::find(cuda::driver_version())),
        code_(std::make_unique<CudaCode>(program, context.tilings)),
        key_(cache_key({{"compiled kernels 1", code_->key(), device.name(), nvrtc_.version(),
                         std::to_string(cuda::driver_version())}})) {}

  std::unique_ptr<Code> run() {
    const DeviceGuard current(device_);
    const bool is_cached = load_from_cache();
    if (!is_cached) compile_candidates();
    Addresses addresses = context_.addresses;
    addresses.scratch = make_scratch();
    compute_constants(addresses);
    if (!is_cached) {
      std::string times = choose_fastest(*code_, program_, addresses, device_, context_.stop);
      dump(context_.name + "-times.txt", [&] { return std::move(times); });
      store_in_cache();
    }
    platform::watch_exit();  // NVRTC and the libraries have made their statics by now.
    return std::move(code_);
  }

 private:
  bool load_from_cache() try {
    FileSet files = context_.cache != nullptr ? find_files(*context_.cache, key_) : FileSet();
    std::istringstream choices(files[kChoicesFile]);
    for (KernelFamily& family : code_->families()) {
      std::string label;
      std::getline(choices >> family.choice.overlaps >> std::ws, label);
      const auto chosen = std::ranges::find(family.candidates, label, &Candidate::label);
      if (chosen == family.candidates.end()) return false;
      Implementation& implementation = family.implementations.emplace_back(Implementation{*chosen});
      if (chosen->generate) implementation.kernel = chosen->generate();
      implementation.image = files[file_of(implementation.kernel)];
      if (chosen->generate && implementation.image.empty()) return false;
      code_->load(device_, implementation);
      family.choice.implementation = &implementation;
    }
    return true;
  } catch (const Error& failure) {
    if (failure.code() == ErrorCode::device_lost) throw;
    return false;
  }

  void store_in_cache() const {
    FileSet files;
    for (const KernelFamily& family : code_->families()) {
      const Implementation& chosen = *family.choice.implementation;
      files[kChoicesFile] += format("{:d} {}\n", family.choice.overlaps, chosen.candidate.label);
      files[file_of(chosen.kernel)] = chosen.image;
      dump(format("{}-kernel{}.cu", context_.name, family.kernels.front()),
           [&] { return chosen.kernel.source; });
    }
    if (context_.cache != nullptr) store_files(*context_.cache, key_, files);
  }

  void compile_candidates() {
    // Some have the same source: variants that a small loop cannot tell apart, and epilogues.
    std::map<std::string, std::string> images;
    std::vector<std::pair<const GeneratedKernel*, std::string*>> jobs;
    for (KernelFamily& family : code_->families()) {
      family.implementations.clear();
      for (const Candidate& candidate : family.candidates) {
        check_not_stopped(context_.stop);
        GeneratedKernel kernel = candidate.generate ? candidate.generate() : GeneratedKernel();
        const auto [image, is_new] = images.try_emplace(file_of(kernel));
        if (!is_new && !candidate.library && !family.implementations.empty()) continue;
        const Implementation& added =
            family.implementations.emplace_back(Implementation{candidate, std::move(kernel)});
        if (is_new && candidate.generate) jobs.emplace_back(&added.kernel, &image->second);
      }
    }
    const std::string complaint = run_nvrtc(jobs);
    for (KernelFamily& family : code_->families()) {
      family.implementations.remove_if([&](Implementation& each) {
        check_not_stopped(context_.stop);
        each.image = images[file_of(each.kernel)];
        return (each.candidate.generate && each.image.empty()) || !try_load(each);
      });
      if (std::ranges::all_of(family.implementations,
                              [](const Implementation& each) { return !!each.library; })) {
        fail(ErrorCode::unsupported, "a kernel could not be built. {}", complaint);
      }
      family.choice.implementation = &family.implementations.front();
    }
  }

  /// Leaves the image of a kernel empty if it does not compile, and returns one such error.
  std::string run_nvrtc(
      const std::vector<std::pair<const GeneratedKernel*, std::string*>>& jobs) const {
    std::atomic<std::size_t> next = 0;
    std::vector<std::string> complaints(jobs.size());
    const auto work = [&] {
      platform::lower_thread_priority();
      for (std::size_t at = next++; at < jobs.size() && !context_.stop.stop_requested();
           at = next++) {
        try {
          *jobs[at].second = nvrtc_.compile({jobs[at].first->name, jobs[at].first->source},
                                            program_.target.architecture);
        } catch (const std::exception& failure) {
          complaints[at] = failure.what();
          write_log(LogLevel::debug, "{}", complaints[at]);
        }
      }
    };
    {
      std::vector<std::jthread> threads(std::min<std::size_t>(jobs.size(), platform::core_count()));
      for (std::jthread& thread : threads) thread = std::jthread(work);
    }
    return complaints.empty() ? "" : std::ranges::max(complaints);
  }

  bool try_load(Implementation& implementation) const try {
    code_->load(device_, implementation);
    return true;
  } catch (const Error& failure) {
    if (failure.code() == ErrorCode::device_lost) throw;
    write_log(LogLevel::debug, "The candidate {} is left out: {}.", implementation.candidate.label,
              failure.what());
    return false;
  }

  std::byte* make_scratch() const {
    std::size_t bytes = 0;
    for (const KernelFamily& family : code_->families()) {
      for (const Implementation& each : family.implementations)
        bytes = std::max(bytes, each.scratch_bytes());
    }
    if (bytes == 0) return nullptr;
    code_->trial_scratch = std::make_unique<Block>(context_.budget, MemoryKind::device, bytes);
    return code_->trial_scratch->data();
  }

  void compute_constants(const Addresses& addresses) const {
    const Stream stream(device_);
    for (std::size_t at = 0; at < program_.kernels.size(); ++at) {
      if (program_.writes_constant(program_.kernels[at]))
        code_->enqueue(at, at + 1, addresses, stream.handle());
    }
    stream.synchronize();
  }

  Device& device_;
  const Program& program_;
  const BuildContext& context_;
  cuda::Nvrtc nvrtc_;
  std::unique_ptr<CudaCode> code_;
  std::string key_;
};

class CudaBackend final : public Backend {
 public:
  CudaBackend(Device& device, bool allows_tf32) : device_(device), allows_tf32_(allows_tf32) {}

  Target target() const override {
    const cuda::DeviceTraits traits = cuda::traits_of(device_.location().index);
    if (traits.architecture < 75) fail(ErrorCode::unsupported, "the GPU is older than sm_75");
    return {traits.architecture, traits.multiprocessors, traits.shared_bytes, allows_tf32_};
  }

  std::unique_ptr<Code> build(const Program& program, const BuildContext& context) const override {
    return CudaBuild(device_, program, context).run();
  }

 private:
  Device& device_;
  bool allows_tf32_;
};

}  // namespace

std::shared_ptr<const Backend> cuda_backend(Device& device, bool allows_tf32) {
  return std::make_shared<CudaBackend>(device, allows_tf32);
}

}  // namespace ortlane::compiler
