// DirectML and WebGPU: the providers whose tensors stay in their own device memory.

#include <algorithm>
#include <map>
#include <mutex>

#include "core/text.h"
#include "platform/directml.h"
#include "platform/library_names.h"
#include "platform/system.h"
#include "runtime/loader.h"
#include "runtime/ort_named.h"
#include "runtime/ort_provider_device.h"
#include "runtime/ort_session.h"
#include "runtime/providers.h"

namespace ortlane {
namespace {

constexpr const char* kDirectMlName = "DmlExecutionProvider";
constexpr const char* kDirectMlGraphEntry = "ep.dml.enable_graph_capture";
constexpr const char* kWebGpuGraphOption = "enableGraphCapture";
constexpr const char* kWebGpuGraphEntry = "ep.webgpuexecutionprovider.enableGraphCapture";

/// What tells one of these providers from the other.
struct BoundTarget {
  std::string name;  ///< In full.
  std::string hardware;
  std::string precision;
  Location location;
  std::size_t total_bytes = 0;
  std::function<void(OrtSessionOptions*, bool captures)> append;
};

/// A provider's own graph option would repeat the first call's answer. Returns whether one was set.
bool remove_graph_options(Options& options) {
  return options.provider_options.erase(kWebGpuGraphOption) +
             options.session_config.erase(kWebGpuGraphEntry) +
             options.session_config.erase(kDirectMlGraphEntry) >
         0;
}

class BoundProvider final : public Provider {
 public:
  BoundProvider(Options options, BoundTarget target)
      : options_(std::move(options)),
        had_graph_option_(remove_graph_options(options_)),
        target_(std::move(target)),
        device_(ort::provider_device(target_.location, target_.total_bytes,
                                     [&](OrtSessionOptions* to) { append(to, false); })) {
    options_.progress = nullptr;  // It may point into its caller's stack.
  }

  Device* device() const override { return nullptr; }
  ProviderDevice* provider_device() const override { return &device_; }

  std::string fingerprint() const override {
    return format("{} {} {}", target_.name, target_.hardware,
                  fingerprint_of(options_, options_.provider_options));
  }

  void describe(Report& report) const override {
    report.provider = short_provider_name(target_.name);
    report.precision = target_.precision;
    report.device = to_string(target_.location);
    report.device_name = target_.hardware;
    if (had_graph_option_) {
      report.notices.emplace_back("The provider's graph option is replaced by the option graphs.");
    }
    if (target_.name == kDirectMlName && !options_.provider_options.empty()) {
      report.notices.emplace_back("provider_options have no effect on DirectML.");
    }
  }

  void review(const Session& session, Report& report) const override {
    try {
      review_placement(session.placement(), target_.name, report.notices);
    } catch (const Error&) {
      // Nobody has asked for this provider, and every model must run by default.
      if (provider_kind(options_) != ProviderKind::automatic) throw;
      report.notices.emplace_back("DirectML takes none of the nodes, so all run on the CPU.");
    }
  }

  std::unique_ptr<Session> open(const SessionSpec& spec,
                                std::optional<StreamHandle> /*stream*/) const override {
    Options own = options_;
    if (spec.graph_dimensions)
      own.dimensions.insert(spec.graph_dimensions->begin(), spec.graph_dimensions->end());
    const auto options = ort::session_options(own);
    ort::check(ort::api().AddSessionConfigEntry(options.get(),
                                                "session.record_ep_graph_assignment_info", "1"));
    ort::forward_log(options.get());
    // A refusal to capture is expected, and its status has the reason.
    if (spec.graph_dimensions) {
      ort::check(ort::api().SetSessionLogSeverityLevel(options.get(), ORT_LOGGING_LEVEL_FATAL));
    }
    const std::lock_guard alone(device_);
    append(options.get(), spec.graph_dimensions.has_value());
    ort::Borrowed borrowed{nullptr, ort::apply_spec(spec, options.get())};
    auto session = ort::adopt_session(ort::create_session(spec.source, options.get()),
                                      {.provider_memory = target_.location}, std::move(borrowed));
    platform::watch_exit();
    return ort::on_provider_device(std::move(session), device_);
  }

 private:
  void append(OrtSessionOptions* to, bool captures) const {
    // A pattern puts several tensors into one buffer, and a handle takes no offset.
    ort::check(ort::api().DisableMemPattern(to));
    target_.append(to, captures);
  }

  Options options_;
  bool had_graph_option_;
  BoundTarget target_;
  ProviderDevice& device_;
};

/// The start of `OrtDmlApi`, whose header needs Windows' and DirectML's.
struct DirectMlApi {
  OrtStatus*(ORT_API_CALL* append_by_index)(OrtSessionOptions*, int);
  OrtStatus*(ORT_API_CALL* append_on_queue)(OrtSessionOptions*, void* device, void* queue);
};

/// All sessions on a GPU share one queue, so that each sees the others' work in order.
platform::DirectMlDevice directml_device(std::size_t adapter) {
  static std::mutex mutex;
  static auto* const devices = new std::map<std::size_t, platform::DirectMlDevice>;
  const std::lock_guard lock(mutex);
  if (const auto known = devices->find(adapter); known != devices->end()) return known->second;
  // ONNX Runtime asks for it by name, and Windows' own copy may be too old.
  const std::string name = platform::library_file("DirectML");
  std::string why;
  auto library = platform::Library::open(runtime_info().path.parent_path() / path_from_utf8(name));
  if (!library) library = platform::Library::open(path_from_utf8(name), &why);
  if (!library) fail(ErrorCode::unavailable, "DirectML cannot be loaded: {}.", why);
  return (*devices)[adapter] = platform::create_directml_device(adapter, *library);
}

std::unique_ptr<Provider> webgpu_provider(const Options& options) {
  Options without_graph = options;
  remove_graph_options(without_graph);
  const ort::NamedTarget named(without_graph);
  // Sessions share their memory if they have the same value of this option.
  const auto context = options.provider_options.find("deviceId");
  const int index = context != options.provider_options.end()
                        ? parse_number<int>(context->second).value_or(0)
                        : 0;
  const auto append = [named](OrtSessionOptions* to, bool captures) {
    named.append(to, captures ? ort::Settings{{kWebGpuGraphOption, "1"}} : ort::Settings());
  };
  return std::make_unique<BoundProvider>(
      options, BoundTarget{named.name(),
                           named.hardware().empty() ? "WebGPU" : named.hardware(),
                           "the provider's",
                           {Location::Kind::webgpu, index},
                           0,
                           append});
}

}  // namespace

bool has_directml() { return std::ranges::count(runtime_info().providers, kDirectMlName) > 0; }

std::unique_ptr<Provider> directml_provider(const Options& options, int index) {
  if (!platform::kIsWindows) fail(ErrorCode::unavailable, "DirectML needs Windows.");
  if (!has_directml()) {
    fail(ErrorCode::unavailable,
         "The ONNX Runtime in {} has no DirectML provider. Replace it: `pip uninstall -y "
         "onnxruntime onnxruntime-gpu`, then `pip install onnxruntime-directml`.",
         to_utf8(runtime_info().path));
  }
  const auto adapters = platform::graphics_adapters();
  if (index >= std::ssize(adapters)) {
    fail(ErrorCode::unavailable, "There is no GPU dml:{}. Windows lists {}.", index,
         list_names(adapters, &platform::GraphicsAdapter::name));
  }
  const auto append = [gpu = directml_device(index)](OrtSessionOptions* to, bool captures) {
    if (captures) ort::check(ort::api().AddSessionConfigEntry(to, kDirectMlGraphEntry, "1"));
    const auto* directml = static_cast<const DirectMlApi*>(
        ort::get<const void*>(ort::api().GetExecutionProviderApi, "DML", ORT_API_VERSION));
    ort::apply(ErrorCode::unavailable, "its DirectML provider",
               [&] { return directml->append_on_queue(to, gpu.device, gpu.queue); });
  };
  return std::make_unique<BoundProvider>(options, BoundTarget{kDirectMlName,
                                                              adapters[index].name,
                                                              "fp32",
                                                              {Location::Kind::dml, index},
                                                              adapters[index].memory_bytes,
                                                              append});
}

bool is_bound_provider(const Options& options) {
  return provider_kind(options) == ProviderKind::directml ||
         short_provider_name(options.provider) == "webgpu";
}

std::unique_ptr<Provider> bound_provider(const Options& options) {
  if (!is_bound_provider(options)) return nullptr;
  if (provider_kind(options) != ProviderKind::directml) return webgpu_provider(options);
  return directml_provider(options, device_index(options.device, "dml"));
}

}  // namespace ortlane
