#include "runtime/providers.h"

#include <map>
#include <mutex>
#include <set>

#include "compiler/backend.h"
#include "core/text.h"
#include "device/cuda/cuda_device.h"
#include "device/device.h"
#include "platform/file.h"
#include "platform/lifetime.h"
#include "platform/process.h"
#include "runtime/cuda_libraries.h"
#include "runtime/loader.h"
#include "runtime/ort_named.h"
#include "runtime/ort_session.h"
#include "runtime/ort_values.h"
#include "runtime/session_options.h"

namespace ortlane {

ProviderKind provider_kind(const Options& options) {
  const std::string name = short_provider_name(options.provider);
  if (name == "auto") {
    return options.device.starts_with("dml") ? ProviderKind::directml : ProviderKind::automatic;
  }
  if (!options.provider_library.empty()) return ProviderKind::named;
  if (name == "dml" || name == "directml") return ProviderKind::directml;
  if (name == "cpu") return ProviderKind::cpu;
  if (name == "cuda") return ProviderKind::cuda;
  return name == "tensorrt" ? ProviderKind::tensorrt : ProviderKind::named;
}

std::string short_provider_name(std::string_view name) {
  constexpr std::string_view kSuffix = "executionprovider";
  std::string lower = lower_case(std::string(name));
  // Not always at the end: OpenVINO's plugin has "OpenVINOExecutionProvider.AUTO".
  if (const auto at = lower.find(kSuffix); at != std::string::npos) lower.erase(at, kSuffix.size());
  return lower;
}

std::string fingerprint_of(const Options& options, const ort::Settings& settings) {
  std::string text = format("{} {} {}\n", ORTLANE_VERSION, runtime_info().version,
                            static_cast<int>(options.optimization));
  const auto add = [&](std::string_view kind, const auto& key, const auto& value) {
    text += format("{} {}:{} {}\n", kind, key.size(), key, value);
  };
  for (const auto& [key, value] : settings) add("provider", key, value);
  for (const auto& [key, value] : options.session_config) add("config", key, value);
  for (const auto& [key, value] : options.dimensions) add("dimension", key, value);
  auto libraries = options.custom_ops;
  libraries.push_back(runtime_info().path);  // Two builds can have one version.
  for (const auto& library : libraries) {
    add("library", to_utf8(library),
        platform::stamp(library).value_or(platform::FileStamp{}).changed_ns);
  }
  return text;
}

int device_index(std::string_view device, std::string_view kind) {
  if (device == "auto" || device == kind) return 0;
  if (device.starts_with(format("{}:", kind))) {
    const auto index = parse_number<int>(device.substr(kind.size() + 1));
    if (index && *index >= 0) return *index;
  }
  fail(kInvalid, R"(device must be "auto", "cpu", "{0}" or "{0}:N", not {1}.)", kind,
       quote(device));
}

void review_placement(const Placement& placement, const std::string& provider,
                      std::vector<std::string>& notices) {
  std::map<std::string, std::set<std::string>> operators_elsewhere;
  std::size_t declined = 0;
  for (const PlacedNode& node : placement.nodes) {
    if (node.provider == provider) continue;
    operators_elsewhere[short_provider_name(node.provider)].insert(printable(node.op));
    ++declined;
  }
  if (declined == 0) return;
  std::vector<std::string> places;
  for (const auto& [other, operators] : operators_elsewhere) {
    places.push_back(format("{} on {}", join({operators.begin(), operators.end()}), other));
  }
  const std::string name = short_provider_name(provider);
  if (declined == placement.nodes.size()) {
    fail(ErrorCode::unsupported,
         "The provider {} takes none of this model's nodes, which would leave {}. Choose another "
         "provider.",
         name, join(places, "; "));
  }
  notices.push_back(format("The provider {} declines {} of {} nodes, which leaves {}.", name,
                           declined, placement.nodes.size(), join(places, "; ")));
}

namespace {

using ort::api;
using ort::check;

std::unique_ptr<Session> make_session(const SessionSpec& spec, OrtSessionOptions* options,
                                      const ort::SessionSite& site,
                                      std::unique_ptr<const ort::CustomOps> nodes = {}) {
  Device* device = site.device;
  if (!nodes) nodes = std::make_unique<ort::CustomOps>(spec, device);
  check(api().AddSessionConfigEntry(options, "session.use_env_allocators", "1"));
  check(api().AddSessionConfigEntry(options, "session.record_ep_graph_assignment_info", "1"));
  ort::forward_log(options);
  nodes->add_to(options);
  ort::Borrowed borrowed{std::move(nodes), ort::apply_spec(spec, options)};
  const ort::OfferedAllocators allocators(device);
  auto session =
      ort::adopt_session(ort::create_session(spec.source, options), site, std::move(borrowed));
  platform::watch_exit();
  return session;
}

/// The callback is only for the load, and may point into its caller's stack.
Options without_progress(Options options) {
  options.progress = nullptr;
  return options;
}

Options without_optimizers(Options options, std::vector<std::string> names) {
  std::string& listed = options.session_config["optimization.disable_specified_optimizers"];
  if (!listed.empty()) names.push_back(listed);
  listed = join(names, ";");
  return options;
}

class CpuProvider final : public Provider {
 public:
  explicit CpuProvider(Options options) : options_(without_progress(std::move(options))) {}

  Device* device() const override { return nullptr; }
  std::string fingerprint() const override { return "cpu " + fingerprint_of(options_, {}); }

  void describe(Report& report) const override {
    report.provider = "cpu";
    report.precision = "fp32";
    if (!options_.provider_options.empty()) {
      report.notices.emplace_back("provider_options have no effect on the CPU.");
    }
  }

  std::unique_ptr<Session> open(const SessionSpec& spec,
                                std::optional<StreamHandle> /*stream*/) const override {
    return make_session(spec, ort::session_options(options_).get(), {});
  }

 private:
  Options options_;
};

/// Opens sessions on the CUDA provider alone, unless the `SessionSpec` has options for TensorRT.
class CudaProvider final : public Provider {
 public:
  /// `versions` are those of the libraries that build engines. Empty without TensorRT.
  CudaProvider(Options options, Device& device, std::string versions = {})
      : options_(without_progress(std::move(options))),
        device_(device),
        versions_(std::move(versions)),
        settings_(ort::cuda_settings(options_, device.location().index)) {
    // The default search takes seconds for each new shape.
    settings_.try_emplace("cudnn_conv_algo_search", "HEURISTIC");
  }

  Device* device() const override { return &device_; }
  std::size_t handle_bytes() const override { return library_handle_bytes(device_); }

  std::shared_ptr<const compiler::Backend> compiler_backend() const override {
    return compiler::cuda_backend(device_, allows_tf32());
  }

  std::string fingerprint() const override {
    ort::Settings settings = settings_;
    settings.erase("device_id");
    return format("cuda {} {}", device_.name(), fingerprint_of(options_, settings));
  }

  std::string toolchain() const override {
    if (versions_.empty()) return {};
    // An engine from a GPU with more memory may not load on one of the same name with less.
    return format("{}, {} GiB, {}, TF32 {}", device_.name(), device_.total_bytes() >> 30U,
                  versions_, platform::environment("NVIDIA_TF32_OVERRIDE").value_or("on"));
  }

  void describe(Report& report) const override {
    report.provider = "cuda";
    report.precision = allows_tf32() ? "tf32" : "fp32";
    const auto& given = options_.provider_options;
    if (given.contains("enable_cuda_graph")) {
      report.notices.emplace_back("enable_cuda_graph is replaced by the option graphs.");
    }
    if (given.contains("gpu_mem_limit") || given.contains("arena_extend_strategy")) {
      report.notices.emplace_back("ONNX Runtime's arena is not used. Set memory_limit instead.");
    }
  }

  std::unique_ptr<Session> open(const SessionSpec& spec,
                                std::optional<StreamHandle> stream) const override {
    const DeviceGuard current(device_);
    // Before the lock, which loading a kernel takes for itself.
    auto nodes = std::make_unique<ort::CustomOps>(spec, &device_);
    const std::shared_lock no_capture(capture_lock());
    // GatherToSliceFusion makes nodes that download their bounds, a wait that no graph can hold.
    std::vector<std::string> disabled = spec.disabled_optimizers;
    disabled.emplace_back("GatherToSliceFusion");
    // BiasSoftmax trusts the shapes that the model declares. Given a mask of another length, it
    // reads the wrong elements or divides by zero, where Add reports an error.
    disabled.emplace_back("BiasSoftmaxFusion");
    const auto options = ort::session_options(without_optimizers(options_, std::move(disabled)));
    // A pattern is kept for every shape ever seen, and our arenas gain nothing from it.
    check(api().DisableMemPattern(options.get()));
    // A session on a stream of ours runs only shape arithmetic on the CPU, and needs no thread
    // pool.
    if (stream) check(api().SetIntraOpNumThreads(options.get(), 1));
    if (ort::Settings ahead = spec.tensorrt; !ahead.empty()) {
      ahead["device_id"] = settings_.at("device_id");
      ort::append_tensorrt(options.get(), ahead, stream);
    }
    ort::append_cuda(options.get(), settings_, stream);
    return make_session(spec, options.get(), {&device_, stream}, std::move(nodes));
  }

 private:
  bool allows_tf32() const {
    return !settings_.contains("use_tf32") || settings_.at("use_tf32") != "0";
  }

  Options options_;
  Device& device_;
  std::string versions_;
  ort::Settings settings_;
};

/// A provider that takes and gives host tensors, wherever it computes.
class NamedProvider final : public Provider {
 public:
  explicit NamedProvider(Options options)
      : options_(without_progress(std::move(options))), target_(options_) {}

  Device* device() const override { return nullptr; }

  std::string fingerprint() const override {
    return format("{} {} {}", target_.name(), target_.hardware(),
                  fingerprint_of(options_, options_.provider_options));
  }

  void describe(Report& report) const override {
    report.provider = short_provider_name(target_.name());
    report.precision = "the provider's";
    if (!target_.hardware().empty()) report.device_name = target_.hardware();
  }

  void review(const Session& session, Report& report) const override {
    review_placement(session.placement(), target_.name(), report.notices);
  }

  std::unique_ptr<Session> open(const SessionSpec& spec,
                                std::optional<StreamHandle> /*stream*/) const override {
    const auto options = ort::session_options(options_);
    target_.append(options.get());
    return make_session(spec, options.get(), {.forbids_graphs = true});
  }

 private:
  Options options_;
  ort::NamedTarget target_;
};

void check_cuda_options(const Options& options, int index) {
  for (const auto& [key, value] : options.provider_options) {
    if (key == "device_id" && value != std::to_string(index)) {
      fail(ErrorCode::invalid_argument,
           "provider_options has device_id={}, but the device is cuda:{}. Set only the device.",
           printable(value), index);
    }
    const bool ours = key.ends_with("user_compute_stream") || key.starts_with("gpu_external_") ||
                      key == "use_ep_level_unified_stream";
    if (ours && value != "0") {
      fail(ErrorCode::invalid_argument,
           "provider_options cannot set {}: ortlane owns its streams and memory. Remove it, and "
           "pass your stream to run.",
           key);
    }
  }
}

}  // namespace

std::unique_ptr<Provider> cpu_provider(const Options& options) {
  return std::make_unique<CpuProvider>(options);
}

std::unique_ptr<Provider> cuda_provider(const Options& options, int index) {
  check_cuda_options(options, index);
  const int driver_version = cuda::driver_version();
  check_cuda_libraries(load_cuda_libraries(), driver_version);
  return std::make_unique<CudaProvider>(options, cuda::open_device(index));
}

std::unique_ptr<Provider> tensorrt_provider(const Options& options, int index) {
  check_cuda_options(options, index);
  const std::string version = load_tensorrt();
  const CudaLibraries found = load_cuda_libraries();
  check_cuda_libraries(found, cuda::driver_version());
  return std::make_unique<CudaProvider>(options, cuda::open_device(index),
                                        format("CUDA {}, TensorRT {}", found.cuda_major, version));
}

std::unique_ptr<Provider> named_provider(const Options& options) {
  return std::make_unique<NamedProvider>(options);
}

}  // namespace ortlane
