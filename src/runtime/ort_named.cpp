#include "runtime/ort_named.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <set>
#include <span>

#include "core/text.h"
#include "platform/file.h"
#include "platform/library.h"
#include "platform/library_names.h"
#include "platform/lifetime.h"
#include "runtime/loader.h"
#include "runtime/providers.h"

namespace ortlane::ort {
namespace {

/// A provider with one piece of hardware that it can use.
struct Offer {
  const OrtEpDevice* device;
  std::string provider;
  std::string place;  ///< As the option `device` has it, such as "gpu:1".
};

/// ONNX Runtime's list of devices changes under a registration, and has no lock of its own.
std::mutex plugins_mutex;

void register_plugin(const std::filesystem::path& library) {
  static auto* const registered = new std::set<std::filesystem::path>;
  std::error_code error;
  // ONNX Runtime would look for a relative path beside itself.
  const auto path = platform::real_path(library, error);
  if (error) {
    fail(ErrorCode::unavailable, "The provider_library {} cannot be read: {}.", quote(library),
         error.message());
  }
  if (registered->contains(path)) return;
  const std::string name = format("ortlane_plugin_{}", registered->size());
  apply(ErrorCode::unavailable, "the provider_library " + quote(library), [&] {
    return api().RegisterExecutionProviderLibrary(environment(), name.c_str(), path.c_str());
  });
  registered->insert(path);
  platform::watch_exit();
}

std::string_view kind_of(const OrtEpDevice* device) {
  const OrtHardwareDeviceType type = api().HardwareDevice_Type(api().EpDevice_Device(device));
  if (type == OrtHardwareDeviceType_CPU) return "cpu";
  return type == OrtHardwareDeviceType_GPU ? "gpu" : "npu";
}

std::vector<Offer> list_offers(const std::filesystem::path& library) {
  const std::lock_guard lock(plugins_mutex);
  if (!library.empty()) register_plugin(library);
  const OrtEpDevice* const* devices = nullptr;
  const auto count = get<std::size_t>(api().GetEpDevices, environment(), &devices);
  std::vector<Offer> offers;
  std::map<std::pair<std::string, std::string_view>, int> seen;
  for (const OrtEpDevice* device : std::span(devices, count)) {
    const std::string provider = api().EpDevice_EpName(device);
    const std::string_view kind = kind_of(device);
    offers.push_back({device, provider, format("{}:{}", kind, seen[{provider, kind}]++)});
  }
  return offers;
}

[[noreturn]] void refuse_unknown(const Options& options, const std::vector<Offer>& offers) {
  std::set<std::string> names;
  for (const auto& name : runtime_info().providers) names.insert(short_provider_name(name));
  for (const Offer& offer : offers) names.insert(short_provider_name(offer.provider));
  fail(ErrorCode::unavailable, "There is no provider {}. The ONNX Runtime in {} has {}. {}",
       quote(options.provider), to_utf8(runtime_info().path), join({names.begin(), names.end()}),
       options.provider_library.empty()
           ? "Install a build that has it, or give its plugin as provider_library."
           : "That includes those of provider_library that have found hardware here.");
}

/// A provider in a library of its own calls the runtime through one that a process has only once.
/// If another build of ONNX Runtime has loaded that, the provider calls the wrong one and crashes.
void check_bridge(const std::string& provider) {
  const auto folder = runtime_info().path.parent_path();
  if (!platform::stamp(provider_library(provider))) return;
  const auto bridge = platform::Library::loaded(to_utf8(provider_library("shared").filename()));
  std::error_code ignored;
  if (!bridge || std::filesystem::equivalent(bridge->path().parent_path(), folder, ignored)) return;
  fail(ErrorCode::unavailable,
       "The provider {} of the ONNX Runtime in {} cannot be used beside the one in {}, which this "
       "process has loaded. Use one for both.",
       provider, to_utf8(folder), to_utf8(bridge->path().parent_path()));
}

/// "auto" takes a GPU, else an NPU, else the CPU.
const Offer& choose_hardware(const std::vector<Offer>& offers, const Options& options) {
  const std::vector<std::string> wanted =
      options.device == "auto" ? std::vector<std::string>{"gpu:0", "npu:0", "cpu:0"}
                               : std::vector<std::string>{options.device, options.device + ":0"};
  for (const auto& place : wanted) {
    const auto found = std::ranges::find(offers, place, &Offer::place);
    if (found != offers.end()) return *found;
  }
  std::vector<std::string> places;
  for (const Offer& offer : offers) places.push_back(quote(offer.place));
  fail(ErrorCode::unavailable, "The provider {} has no device {}. It has {}.",
       quote(options.provider), quote(options.device), join(places));
}

/// For the providers that can only be given an object of their own.
template <class Own, class Create, class Update, class Append>
OrtStatus* append_with(Create create, Update update, Append append, OrtSessionOptions* to,
                       const Settings& settings) {
  const auto own = make<Own>(create);
  const SettingLists lists(settings);
  check(update(own.get(), lists.keys.data(), lists.values.data(), settings.size()));
  return append(to, own.get());
}

}  // namespace

NamedTarget::NamedTarget(const Options& options) : settings_(options.provider_options) {
  const std::string wanted = short_provider_name(options.provider);
  const auto is_wanted = [&](const std::string& name) {
    return short_provider_name(name) == wanted;
  };
  const auto& built_in = runtime_info().providers;
  const auto own = std::ranges::find_if(built_in, is_wanted);
  if (own != built_in.end() && options.provider_library.empty()) {
    name_ = *own;
    check_bridge(wanted);
    if (options.device == "auto") return;
    fail(kInvalid,
         "The provider {} is built in, and is told its device in provider_options. Leave device "
         "out.",
         quote(options.provider));
  }
  const std::vector<Offer> all = list_offers(options.provider_library);
  std::vector<Offer> offers = all;
  std::erase_if(offers, [&](const Offer& offer) { return !is_wanted(offer.provider); });
  if (offers.empty()) refuse_unknown(options, all);
  const Offer& chosen = choose_hardware(offers, options);
  name_ = chosen.provider;
  device_ = chosen.device;
  const std::string_view vendor = api().HardwareDevice_Vendor(api().EpDevice_Device(device_));
  hardware_ = vendor.empty() ? chosen.place : format("{} {}", vendor, chosen.place);
}

void NamedTarget::append(OrtSessionOptions* to, Settings more) const {
  more.insert(settings_.begin(), settings_.end());
  apply(ErrorCode::unavailable, format("the provider {}, or its options", quote(name_)),
        [&] { return try_append(to, more); });
}

OrtStatus* NamedTarget::try_append(OrtSessionOptions* to, const Settings& settings) const {
  const OrtApi& c = api();
  const SettingLists lists(settings);
  if (device_ != nullptr) {
    return c.SessionOptionsAppendExecutionProvider_V2(
        to, environment(), &device_, 1, lists.keys.data(), lists.values.data(), settings.size());
  }
  if (name_ == "DnnlExecutionProvider") {
    return append_with<OrtDnnlProviderOptions>(
        c.CreateDnnlProviderOptions, c.UpdateDnnlProviderOptions,
        c.SessionOptionsAppendExecutionProvider_Dnnl, to, settings);
  }
  if (name_ == "CANNExecutionProvider") {
    return append_with<OrtCANNProviderOptions>(
        c.CreateCANNProviderOptions, c.UpdateCANNProviderOptions,
        c.SessionOptionsAppendExecutionProvider_CANN, to, settings);
  }
  return c.SessionOptionsAppendExecutionProvider(to, name_.c_str(), lists.keys.data(),
                                                 lists.values.data(), settings.size());
}

}  // namespace ortlane::ort
