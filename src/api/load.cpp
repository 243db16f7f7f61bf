#include "api/load.h"

#include <charconv>

#include "api/engine.h"
#include "core/errors.h"
#include "core/text.h"
#include "exec/executor.h"
#include "exec/session_stage.h"
#include "runtime/loader.h"
#include "runtime/providers.h"

namespace ortlane {
namespace {

constexpr int kMaxLanes = 64;

void check_options(const Options& options) {
  if (options.lanes < 0 || options.lanes > kMaxLanes) {
    fail(ErrorCode::invalid_argument, "lanes must be from 0 to {}, not {}.", kMaxLanes,
         options.lanes);
  }
  if (options.threads < 0) {
    fail(ErrorCode::invalid_argument, "threads must be 0 or more, not {}.", options.threads);
  }
  if (options.max_queue == 0) fail(ErrorCode::invalid_argument, "max_queue must be 1 or more.");
}

int cuda_index(std::string_view device) {
  constexpr std::string_view kPrefix = "cuda:";
  if (device == "cuda") return 0;
  if (device.starts_with(kPrefix)) {
    int index = 0;
    const auto [end, error] = std::from_chars(device.begin() + kPrefix.size(), device.end(), index);
    if (error == std::errc{} && end == device.end() && index >= 0) return index;
  }
  fail(ErrorCode::invalid_argument, R"(device must be "auto", "cpu", "cuda" or "cuda:N", not {}.)",
       quote(device));
}

ProviderChoice choose_automatically(const Options& options) {
  if (!runtime_info().has_cuda) {
    return {cpu_provider(options),
            "this ONNX Runtime has no CUDA provider; onnxruntime-gpu is the package that does"};
  }
  try {
    return {cuda_provider(options, 0), "it is the first GPU, and the CUDA provider loads"};
  } catch (const Error& failure) {
    if (failure.code() != ErrorCode::unavailable) throw;
    return {cpu_provider(options), failure.what()};
  }
}

}  // namespace

ProviderChoice choose_provider(const Options& options) {
  check_options(options);
  if (options.device == "auto") return choose_automatically(options);
  if (options.device == "cpu") return {cpu_provider(options)};
  return {cuda_provider(options, cuda_index(options.device))};
}

Model load_model(const ModelSource& source, ProviderChoice choice, const Options& options) {
  Device* device = choice.provider->device();
  if (device == nullptr && options.graphs == Graphs::require) {
    fail(ErrorCode::unsupported,
         R"(graphs is "require", but the CPU has none{}. Set graphs to "auto", or use a GPU.)",
         choice.reason.empty() ? "" : " (" + choice.reason + ")");
  }
  const Location location = device != nullptr ? device->location() : Location::cpu();
  Report facts;
  facts.device = to_string(location);
  facts.device_name = device != nullptr ? device->name() : "host";
  facts.device_reason = std::move(choice.reason);
  facts.runtime_version = runtime_info().version;
  facts.runtime_path = runtime_info().path.string();
  facts.memory_limit = options.memory_limit;
  if (facts.memory_limit == 0 && device != nullptr) facts.memory_limit = device->total_bytes();
  choice.provider->describe(facts);

  const auto budget = std::make_shared<Budget>(device, options.memory_limit);
  auto stage = load_stage(std::move(choice.provider), source, budget, options, facts);
  auto runner = device != nullptr ? device_executor(std::move(stage), budget, options)
                                  : host_executor(std::move(stage), budget, options);
  return Model(Engine::create(std::move(runner), budget, location, std::move(facts), options));
}

Model Model::load(const std::filesystem::path& path, const Options& options) try {
  const auto source = ModelSource::from_file(path, options.base_dir);
  return load_model(source, choose_provider(options), options);
} catch (const std::exception&) {
  rethrow_as_error();
}

Model Model::load_bytes(std::span<const std::byte> bytes, const Options& options) try {
  const auto source = ModelSource::from_bytes(
      {reinterpret_cast<const char*>(bytes.data()), bytes.size()}, options.base_dir);
  return load_model(source, choose_provider(options), options);
} catch (const std::exception&) {
  rethrow_as_error();
}

}  // namespace ortlane
