// Checks the compiler on cases that test_compiler.py and others write. Each case is a folder with
// model.onnx, inputs.npz and expected.npz, and gets a line of JSON. If it also has inputs1.npz and
// expected1.npz, and so on, one program with run-time sizes is run on them all.
//
//   compiler_check [--fp32] [--in-place] [--nvrtc=75,90|all] [--gpu] [--time] [--tilings=N]
//   [--requests=N] FOLDER...
//
// `--in-place` leaves weights where they lie, as in a large model. With `--requests`, the samples
// share the launches of a program for that many.
//
// With no further flag, the interpreter runs the program. `--nvrtc` compiles each candidate of each
// kernel instead, `--gpu` also runs each against the interpreter, and `--time` only tunes the
// program.

#include <cmath>
#include <cstring>
#include <iostream>
#include <nlohmann/json.hpp>
#include <numeric>

#include "compiler/codegen/cuda_code.h"
#include "compiler/dump.h"
#include "compiler/executable.h"
#include "compiler/lowering/lower.h"
#include "compiler/port_table.h"
#include "compiler/transforms/transforms.h"
#include "core/compare.h"
#include "device/cuda/cuda_device.h"
#include "device/cuda/nvrtc.h"
#include "exec/size_range.h"
#include "io/tensor_file.h"
#include "launch_memory.h"
#include "onnx/graph_io.h"
#include "runtime/cuda_libraries.h"
#include "weights/read_weights.h"
#include "weights/sources.h"

namespace ortlane::testing {
namespace {

using namespace compiler;
using compiler::Kernel;
using Json = nlohmann::json;

struct Settings {
  bool allows_tf32 = true;
  std::string architectures;
  bool packs_weights = true;
  bool runs_on_gpu = false;
  bool only_times = false;
  std::size_t tilings = BuildContext().tilings;
  std::int64_t requests = 1;
};

std::map<std::string, Tensor> read_tensors(const std::filesystem::path& file) {
  std::map<std::string, Tensor> tensors;
  for (const io::OpenTensor& each : io::open_tensor_file(file, io::Reading::at_once))
    tensors[each.name] = each.read_all();
  return tensors;
}

std::vector<Sample> read_samples(const std::filesystem::path& folder) {
  std::vector<Sample> samples;
  for (std::string number; exists(folder / ("inputs" + number + ".npz"));
       number = std::to_string(samples.size())) {
    samples.push_back({read_tensors(folder / ("inputs" + number + ".npz")),
                       read_tensors(folder / ("expected" + number + ".npz"))});
  }
  return samples;
}

/// Its capacities lie a little past the largest sample.
SizeRange range_of(const std::vector<Sample>& samples) {
  SizeRange range{SizePattern(samples.at(0).all_sizes()), {}};
  for (const Sample& sample : samples) range.pattern.add(sample.all_sizes());
  for (const Sample& sample : samples) {
    const Shape values = range.pattern.values_for(sample.all_sizes()).value();
    range.capacities.resize(values.size());
    for (std::size_t id = 0; id < values.size(); ++id)
      range.capacities[id] = std::max(range.capacities[id], ceil_div(values[id], 8) * 8);
  }
  return range;
}

cuda::Nvrtc find_nvrtc() {
  load_nvidia_library("libnvrtc.so.13");
  return cuda::Nvrtc::find(13000);
}

class Case {
 public:
  Case(const std::filesystem::path& folder, const Settings& settings)
      : settings_(settings),
        name_(folder.filename().string()),
        source_{parse_model(ModelSource::from_file(folder / "model.onnx")).structure, {}},
        graph_(onnx::import_graph(source_.structure)),
        samples_(read_samples(folder)),
        range_(range_of(samples_)) {
    if (!range_.capacities.empty()) range_.requests = settings.requests;
    const auto budget = std::make_shared<MemoryBudget>(nullptr, 0);
    for (const auto& [name, tensor] : read_to_host(source_.structure.weights, budget, {}).tensors)
      source_.weights[name] = tensor;
  }

  Json run() {
    Target target{.allows_tf32 = settings_.allows_tf32};
    if (settings_.runs_on_gpu || settings_.only_times) {
      device_ = &cuda::open_device(0);
      for (const char* name : {"libnvrtc.so.13", "libcublasLt.so.13", "libcudnn.so.9"})
        load_nvidia_library(name);
      target = cuda_backend(*device_, settings_.allows_tf32)->target();
    }
    if (!settings_.packs_weights) target.max_packed_bytes = 0;
    Json result{{"kernels", Json::array()}, {"left", Json::array()}, {"faults", faults_}};
    Lowered lowered;
    try {
      lowered = compile(target);
    } catch (const Unsupported& reason) {
      result["left"].push_back(reason.what());
      return result;
    }
    for (const Kernel& kernel : lowered.program.kernels) {
      if (!lowered.program.writes_constant(kernel))
        result["kernels"].push_back(kernel.loops.front().name);
    }
    for (const auto& [node, reason] : lowered.runtime_nodes)
      result["left"].push_back(node->op + ' ' + reason);
    if (!lowered.runtime_nodes.empty()) return result;
    if (settings_.only_times) {
      ConstantStore constants;
      const BuildContext context{.budget = std::make_shared<MemoryBudget>(device_, 0),
                                 .name = name_,
                                 .tilings = settings_.tilings};
      Executable(lowered.program, *cuda_backend(*device_, settings_.allows_tf32), constants,
                 context);
    } else if (!settings_.architectures.empty()) {
      compile_for_each_architecture(target);
    } else {
      std::optional<CudaCode> code;
      if (settings_.runs_on_gpu)
        load_candidates(code.emplace(lowered.program, settings_.tilings), lowered.program);
      result["served"] = interpret_samples(lowered, code ? &*code : nullptr);
      result["appends"] = lowered.program.appends.size();
      result["errors"] = errors_;
    }
    result["candidates"] = labels_;
    result["faults"] = faults_;
    return result;
  }

 private:
  Lowered compile(const Target& target) const {
    Binding binding;
    const std::set<std::string> deciding = inputs_deciding_branches(graph_);
    for (const auto& [name, tensor] : samples_[0].inputs)
      binding.feeds.push_back(
          {name, tensor.dtype(), tensor.shape(), deciding.contains(name) ? tensor : Tensor()});
    for (const auto& [name, tensor] : samples_[0].expected) binding.fetches.push_back(name);
    binding.must_be_whole = std::ranges::count(graph_.main.nodes, "NonZero", &ir::Node::op) > 0;
    range_.apply_to(binding);
    Lowered lowered = lower(graph_, source_, binding, target);
    run_transforms(lowered.program, [&](std::string_view pass, const Program& program) {
      dump(format("{}-{}.txt", name_, pass), [&] { return print(program); });
    });
    return lowered;
  }

  void compile_for_each_architecture(Target target) {
    const cuda::Nvrtc nvrtc = find_nvrtc();
    for (const int architecture : nvrtc.architectures()) {
      if (settings_.architectures != "all" &&
          (',' + settings_.architectures + ',').find(format(",{},", architecture)) ==
              std::string::npos)
        continue;
      target.architecture = architecture;
      target.shared_bytes = (architecture == 75 ? 64 : architecture == 90 ? 227 : 99) << 10;
      const Lowered lowered = compile(target);
      CudaCode code(lowered.program, settings_.tilings);
      for (const KernelFamily& family : code.families()) {
        for (const Candidate& candidate : family.candidates) {
          if (!candidate.generate) continue;
          const GeneratedKernel kernel = candidate.generate();
          dump(format("{}-{}-{}.cu", name_, family.kernels.front(), candidate.label),
               [&] { return kernel.source; });
          nvrtc.compile({kernel.name, kernel.source}, architecture);
          labels_.insert(candidate.label);
        }
      }
    }
  }

  /// Returns how many of them the program is right for. A launch for several lacks its first
  /// request.
  int interpret_samples(const Lowered& lowered, CudaCode* code) {
    const std::int64_t first = range_.requests > 1 ? 1 : 0;
    std::vector<std::vector<Member>> launches;
    int served = 0;
    for (const Sample& sample : samples_) {
      auto sizes = lowered.program.sizes.complete(range_.values_for(sample.all_sizes()).value());
      if (!sizes) continue;
      const std::int64_t request = first + served % (range_.requests - first);
      if (request == first) launches.emplace_back();
      launches.back().push_back({request, &sample, std::move(*sizes), served++ % 2 == 1});
    }
    for (std::size_t at = 0; at < launches.size(); ++at)
      interpret_all(lowered, launches[at], at % 2 == 0 ? Unneeded::skipped : Unneeded::computed,
                    code);
    return served;
  }

  void interpret_all(const Lowered& lowered, const std::vector<Member>& members, Unneeded unneeded,
                     CudaCode* code) {
    const Program& program = lowered.program;
    LaunchMemory memory(lowered, members);
    // The kernels of a level may run in any order, so they run here in the less obvious one.
    std::vector<std::size_t> order(program.kernels.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](std::size_t at) {
      return std::pair(program.kernels[at].level, program.kernels[at].level > 0 ? ~at : at);
    });
    for (const std::size_t at : order) {
      if (code != nullptr) check_candidates(*code, program, at, memory);
      memory.interpret(program.kernels[at], [&](TensorId id) { return memory.data(id); }, unneeded);
    }
    for (const Member& member : members) {
      for (const auto& [id, port] : lowered.ports) {
        const auto wanted = member.sample->expected.find(port.name);
        if (wanted == member.sample->expected.end()) continue;
        const double error =
            relative_error(memory.result(member, id).view(), wanted->second.view());
        errors_[port.name] = std::max(errors_[port.name], std::min(error, 1e30));
      }
    }
  }

  void load_candidates(CudaCode& code, const Program& program) {
    const cuda::Nvrtc nvrtc = find_nvrtc();
    for (KernelFamily& family : code.families()) {
      for (const Candidate& candidate : family.candidates) {
        Implementation made{candidate,
                            candidate.generate ? candidate.generate() : GeneratedKernel()};
        if (candidate.generate)
          made.image =
              nvrtc.compile({made.kernel.name, made.kernel.source}, program.target.architecture);
        try {
          code.load(*device_, made);
          family.implementations.push_back(std::move(made));
        } catch (const Error& failure) {
          // A library need not have a second algorithm, nor a first one without TF32.
          if (!candidate.library || (candidate.library->choice == 0 && settings_.allows_tf32))
            faults_.push_back(candidate.label + ": " + failure.what());
        }
      }
    }
  }

  /// Runs each implementation on a copy of the kernel's tensors, each between two sentinels.
  void check_candidates(CudaCode& code, const Program& program, std::size_t at,
                        LaunchMemory& launch) {
    const Kernel& kernel = program.kernels[at];
    const auto family = std::ranges::find(
        code.families(), at, [](const KernelFamily& each) { return each.kernels.front(); });
    if (family == code.families().end()) return;
    const std::set<TensorId> written = kernel.writes();
    std::set<TensorId> used = kernel.reads();
    std::map<TensorId, std::size_t> offsets;
    Bytes before(kAlignment, kPoison);
    used.insert(written.begin(), written.end());
    if (!program.sizes.empty()) used.erase(kSizesTensor);
    for (const TensorId id : used) {
      offsets[id] = before.size();
      before.resize(round_up(before.size() + program[id].bytes()) + kAlignment, kPoison);
      if (!written.contains(id))
        std::memcpy(&before[offsets[id]], launch.data(id), program[id].bytes());
    }
    Bytes wanted = before;
    launch.interpret(kernel, [&](TensorId id) { return &wanted[offsets[id]]; });

    const DeviceGuard current(*device_);
    const Stream stream(*device_);
    for (const Implementation& each : family->implementations) {
      const Block memory(std::make_shared<MemoryBudget>(device_, 0), MemoryKind::device,
                         before.size() + each.scratch_bytes() + program.port_table_bytes);
      Addresses addresses{std::vector<std::byte*>(program.tensors.size()),
                          memory.data() + before.size()};
      for (const auto& [id, offset] : offsets) addresses.tensors[id] = memory.data() + offset;
      if (!program.sizes.empty()) {
        const Tensor table = launch.table([&](TensorId id) { return memory.data() + offsets[id]; });
        stream.copy(Copy::upload, addresses.scratch, table.data(), table.size_bytes());
        stream.synchronize();
        for (TensorId id = 0; id < std::ssize(program.tensors); ++id) {
          if (program[id].role == Role::port)
            addresses.tensors[id] = addresses.scratch + program[id].offset;
        }
      }
      family->choice = {&each};
      std::array<Bytes, 2> runs{before, before};
      for (Bytes& got : runs) {
        stream.copy(Copy::upload, memory.data(), got.data(), got.size());
        code.enqueue(at, at + 1, addresses, stream.handle());
        stream.copy(Copy::download, got.data(), memory.data(), got.size());
        stream.synchronize();
      }
      const std::string label =
          format("kernel {} ({}), {}", at, kernel.loops.front().name, each.candidate.label);
      labels_.insert(each.candidate.label);
      if (runs[0] != runs[1]) faults_.push_back(label + ": two runs differ");
      for (const TensorId id : written) {
        const TensorInfo& tensor = program[id];
        if (!program.sizes.empty() && tensor.role != Role::port)
          ignore_unneeded(tensor, &runs[0][offsets[id]], &wanted[offsets[id]]);
        const double error =
            relative_error(TensorView(&runs[0][offsets[id]], tensor.dtype, tensor.shape),
                           TensorView(&wanted[offsets[id]], tensor.dtype, tensor.shape));
        if (!tensor.is_local && error > limit_for(program, kernel))
          faults_.push_back(format("{}: an error of {:.1e}", label, error));
        std::memcpy(&runs[0][offsets[id]], &wanted[offsets[id]], tensor.bytes());
      }
      if (runs[0] != wanted) faults_.push_back(label + ": it wrote outside its outputs");
    }
  }

  /// Past the run-time sizes, a kernel may store what the interpreter skips or makes of poison.
  static void ignore_unneeded(const TensorInfo& tensor, std::byte* got, const std::byte* wanted) {
    const Bytes poison(tensor.element_bytes(), kPoison);
    for (std::int64_t at = 0; at < tensor.size(); ++at) {
      const std::byte* own = wanted + at * tensor.element_bytes();
      if (std::equal(poison.begin(), poison.end(), own) ||
          std::isnan(read_element(tensor.dtype, wanted, at).real))
        std::memcpy(got + at * tensor.element_bytes(), own, poison.size());
    }
  }

  /// The interpreter rounds as the kernels do, but for TF32 and for the order of sums.
  static double limit_for(const Program& program, const Kernel& kernel) {
    const Loop& first = kernel.loops.front();
    const bool uses_tf32 =
        first.kind == LoopKind::attention || is_tiled_matmul(first) || first.name == "Pack";
    double limit = uses_tf32 && program.target.uses_tf32() ? 1e-3 : 1e-5;
    for (const Loop& loop : kernel.loops) {
      visit(loop.expressions(), [&](const Expr& value) {
        if (value->dtype == DType::float16) limit = std::max(limit, 1e-3);
        if (value->dtype == DType::bfloat16) limit = std::max(limit, 8e-3);
      });
    }
    return limit;
  }

  const Settings& settings_;
  std::string name_;
  Source source_;
  ir::Graph graph_;
  std::vector<Sample> samples_;
  SizeRange range_;
  std::map<std::string, double> errors_;
  Device* device_ = nullptr;
  std::set<std::string> labels_;
  std::vector<std::string> faults_;
};

}  // namespace
}  // namespace ortlane::testing

int main(int count, char** words) {
  ortlane::testing::Settings settings;
  for (const std::string& word : std::vector<std::string>(words + 1, words + count)) {
    const std::string value = word.substr(word.find('=') + 1);
    if (word == "--fp32") settings.allows_tf32 = false;
    if (word == "--in-place") settings.packs_weights = false;
    if (word == "--gpu") settings.runs_on_gpu = true;
    if (word == "--time") settings.only_times = true;
    if (word.starts_with("--nvrtc=")) settings.architectures = value;
    if (word.starts_with("--tilings=")) settings.tilings = std::stoul(value);
    if (word.starts_with("--requests=")) settings.requests = std::stol(value);
    if (word.starts_with("--")) continue;
    nlohmann::json result;
    try {
      result = ortlane::testing::Case(word, settings).run();
    } catch (const std::exception& failure) {
      result["faults"] = nlohmann::json::array({failure.what()});
    }
    result["case"] = std::filesystem::path(word).filename().string();
    std::cout << result.dump() << '\n' << std::flush;
  }
}
