#include "runtime/loader.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <span>

#include "core/log.h"
#include "core/text.h"
#include "ortlane/runtime.h"
#include "platform/folders.h"
#include "platform/library.h"
#include "platform/library_names.h"
#include "platform/lifetime.h"
#include "platform/process.h"
#include "runtime/ort.h"

namespace ortlane {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kInstall =
    "Install one: `pip install onnxruntime`, or for NVIDIA GPUs `pip install "
    "\"onnxruntime-gpu[cuda,cudnn]\"`, or for any GPU on Windows `pip install "
    "onnxruntime-directml`. Or set ORTLANE_RUNTIME to your own copy of its library.";

/// On Linux a version may follow.
std::string runtime_file() { return platform::library_file("onnxruntime"); }

struct Runtime {
  const OrtApiBase* base;
  const OrtApi* api;
  OrtEnv* environment;
  RuntimeInfo info;
};

std::mutex loading_mutex;
std::atomic<const Runtime*> loaded_runtime = nullptr;

bool is_before(std::string_view version, int minor) {
  if (!version.starts_with("1.")) return false;
  version.remove_prefix(2);
  return take_number<int>(version).value_or(0) < minor;
}

/// Why this copy cannot be used, or nothing. Asking an old copy for our API would make it print.
std::string objection(const OrtApiBase& base) {
  const std::string_view version = base.GetVersionString();
  if (!is_before(version, ORT_API_VERSION)) return {};
  return format("is version {}, and 1.{} or newer is needed", version, ORT_API_VERSION);
}

/// Its information is a running commentary on each load, so it counts as debugging.
void pass_on_message(void* /*context*/, OrtLoggingLevel severity, const char* /*category*/,
                     const char* /*logger*/, const char* /*location*/, const char* message) {
  LogLevel level = severity == ORT_LOGGING_LEVEL_WARNING ? LogLevel::warning : LogLevel::error;
  // A loop or branch reports that it was cancelled as an error, though the caller asked for it.
  const bool cancelled =
      std::string_view(message).find("due to terminate flag") != std::string_view::npos;
  if (severity < ORT_LOGGING_LEVEL_WARNING || cancelled) level = LogLevel::debug;
  if (is_logged(level)) send_log(level, "onnxruntime", message);
}

OrtLoggingLevel least_severity() {
  return is_logged(LogLevel::debug) ? ORT_LOGGING_LEVEL_INFO : ORT_LOGGING_LEVEL_WARNING;
}

/// Nothing here may use `ort::check`, which would come back to the loader.
const Runtime* start(const OrtApiBase& base) {
  const OrtApi* api = base.GetApi(ORT_API_VERSION);
  if (api == nullptr) {
    fail(ErrorCode::unavailable, "ONNX Runtime {} does not offer API version {}. {}",
         base.GetVersionString(), ORT_API_VERSION, kInstall);
  }
  const auto expect = [&](OrtStatus* status) {
    if (status == nullptr) return;
    const std::string message = api->GetErrorMessage(status);
    api->ReleaseStatus(status);
    fail(ErrorCode::unavailable, "ONNX Runtime did not start: {}", message);
  };
  auto runtime = std::make_unique<Runtime>(
      Runtime{&base, api, nullptr, {base.GetVersionString(), platform::library_containing(&base)}});
  if (RuntimeInfo& info = runtime->info;
      to_utf8(info.path.filename()).starts_with("onnxruntime_pybind11_state")) {
    info.is_pythons = true;
    const auto beside = platform::entries_starting(info.path.parent_path(), runtime_file());
    if (!beside.empty()) info.path = beside.front();
  }
  // If the program has made the environment already, this changes nothing in it. Changing the level
  // later would, so it is chosen once.
  expect(api->CreateEnvWithCustomLogger(pass_on_message, nullptr, least_severity(), "ortlane",
                                        &runtime->environment));
  char** providers = nullptr;
  int count = 0;
  expect(api->GetAvailableProviders(&providers, &count));
  for (const std::string_view provider : std::span(providers, count)) {
    runtime->info.has_cuda |= provider == "CUDAExecutionProvider";
    runtime->info.providers.emplace_back(provider);
  }
  expect(api->ReleaseAvailableProviders(providers, count));
  platform::watch_exit();
  return runtime.release();
}

/// Null if `name` is no usable runtime, with a line about it added to `tried`.
const OrtApiBase* try_library(const fs::path& name, std::vector<std::string>& tried) {
  std::string why;
  if (const auto library = platform::Library::open(name, &why)) {
    auto* entry = library->function<const OrtApiBase*()>("OrtGetApiBase");
    why = entry != nullptr ? objection(*entry()) : "is not ONNX Runtime: it has no OrtGetApiBase";
    if (entry != nullptr && why.empty()) return entry();
    why = format("{} {}", to_utf8(library->path()), why);
  }
  tried.push_back(why);
  return nullptr;
}

const OrtApiBase* try_folder(const fs::path& folder, std::vector<std::string>& tried) {
  const auto files = platform::entries_starting(folder, runtime_file());
  if (!files.empty()) return try_library(files.front(), tried);
  tried.push_back(format("{} has no {}", to_utf8(folder), runtime_file()));
  return nullptr;
}

const OrtApiBase& find_runtime() {
  std::vector<std::string> tried;
  if (const auto named = platform::environment("ORTLANE_RUNTIME")) {
    const fs::path chosen = path_from_utf8(*named);
    std::error_code ignored;
    const auto* base =
        fs::is_directory(chosen, ignored) ? try_folder(chosen, tried) : try_library(chosen, tried);
    if (base != nullptr) return *base;
    fail(ErrorCode::unavailable,
         "ORTLANE_RUNTIME does not name a usable ONNX Runtime: {}. Point it at {}, "
         "version 1.{} or newer, or unset it.",
         tried.front(), runtime_file(), ORT_API_VERSION);
  }
  for (const auto& folder : package_folders()) {
    if (const auto* base = try_folder(folder / "onnxruntime" / "capi", tried)) return *base;
  }
  std::vector names{platform::library_name(platform::KnownLibrary::onnxruntime), runtime_file()};
  if (names.front() == names.back()) names.pop_back();
  for (const std::string& name : names) {
    if (const auto* base = try_library(path_from_utf8(name), tried)) return *base;
  }
  fail(ErrorCode::unavailable, "ONNX Runtime 1.{} or newer was not found. {} Tried:\n  {}",
       ORT_API_VERSION, kInstall, join(tried, "\n  "));
}

const Runtime& runtime() {
  if (const Runtime* ready = loaded_runtime.load(std::memory_order_acquire)) return *ready;
  const std::lock_guard lock(loading_mutex);
  if (loaded_runtime == nullptr) loaded_runtime = start(find_runtime());
  return *loaded_runtime;
}

platform::ForkSafeMutex given_mutex;
std::vector<fs::path> given_folders;

}  // namespace

std::string_view version() { return ORTLANE_VERSION; }

const RuntimeInfo& runtime_info() { return runtime().info; }

bool runtime_is_before(int minor) { return is_before(runtime_info().version, minor); }

fs::path provider_library(std::string_view provider) {
  const std::string file = platform::library_file(format("onnxruntime_providers_{}", provider));
  return runtime_info().path.parent_path() / path_from_utf8(file);
}

void use_runtime(const OrtApiBase* base) {
  if (base == nullptr) fail(ErrorCode::invalid_argument, "Pass OrtGetApiBase(), not null.");
  const std::lock_guard lock(loading_mutex);
  if (const Runtime* earlier = loaded_runtime) {
    if (earlier->base == base) return;
    fail(ErrorCode::unsupported,
         "ortlane already uses the ONNX Runtime in {}. Call use_runtime before loading any model.",
         to_utf8(earlier->info.path));
  }
  if (const auto why = objection(*base); !why.empty()) {
    fail(ErrorCode::unavailable, "The program's ONNX Runtime {}.", why);
  }
  loaded_runtime = start(*base);
}

void ort::forward_log(OrtSessionOptions* options) {
  if (!runtime_info().is_pythons) return;
  check(api().SetUserLoggingFunction(options, pass_on_message, nullptr));
  check(api().SetSessionLogSeverityLevel(options, least_severity()));
}

const OrtApi& ort::api() { return *runtime().api; }
OrtEnv* ort::environment() { return runtime().environment; }

void add_package_folder(const fs::path& folder) {
  const std::lock_guard lock(given_mutex);
  if (std::ranges::find(given_folders, folder) == given_folders.end()) {
    given_folders.push_back(folder);
  }
}

std::vector<fs::path> package_folders() {
  if (const std::lock_guard lock(given_mutex); !given_folders.empty()) return given_folders;
  return platform::python_package_folders();
}

}  // namespace ortlane
