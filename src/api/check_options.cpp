#include "api/check_options.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <utility>

#include "core/option_fields.h"
#include "core/text.h"
#include "passes/pipeline.h"
#include "runtime/providers.h"
#include "tensorrt/profiles.h"

namespace ortlane {
namespace {

constexpr int kMaxLanes = 64;
constexpr int kMaxThreads = 4096;
constexpr std::size_t kMaxReplicas = 64;
constexpr std::int64_t kMaxBatch = 1 << 20;
constexpr std::chrono::hours kMaxDelay(1);
constexpr std::chrono::years kMaxIdleRelease(1);

/// Options by name, and whether each is set.
using Given = std::initializer_list<std::pair<std::string_view, bool>>;

void refuse_any(Given options, std::string_view why) {
  for (const auto& [name, is_set] : options) {
    if (is_set) fail(kInvalid, "The option {} {}.", name, why);
  }
}

void refuse_scope(const Options& options, OptionScope scope, std::string_view why) {
  for_each_option([&](const auto& field) {
    if (field.scope == scope) refuse_any({{field.info.name, field.is_set(options)}}, why);
  });
}

void check_batching(const Options& options) {
  if (options.max_batch < 0 || options.max_batch > kMaxBatch) {
    fail(kInvalid, "max_batch must be from 0 to {}, not {}.", kMaxBatch, options.max_batch);
  }
  if (options.max_delay.count() < 0 || options.max_delay > kMaxDelay) {
    fail(kInvalid, "max_delay must be from 0 to an hour, not {} seconds.",
         std::chrono::duration<double>(options.max_delay).count());
  }
  if (options.max_batch == 0) {
    refuse_any({{"max_delay", options.max_delay.count() > 0},
                {"buckets", !options.buckets.empty()},
                {"batch_axis", !options.batch_axis.empty() && options.state.empty()}},
               "has no effect without max_batch. Set that too");
  }
  for (const std::int64_t size : options.buckets) {
    if (size >= 1 && size <= options.max_batch) continue;
    fail(kInvalid, "buckets must be from 1 to max_batch, which is {}, not {}.", options.max_batch,
         size);
  }
  refuse_any({{"pad_values", options.pad.empty() && !options.pad_values.empty()}},
             "has no effect without pad. Set that too");
}

void check_provider(const Options& options) {
  const ProviderKind kind = provider_kind(options);
  if (kind == ProviderKind::tensorrt) {
    tensorrt::check_options(options);
  } else {
    refuse_any({{"builder_level", options.builder_level != Options().builder_level},
                {"ranges", !options.ranges.empty()}},
               R"(has no effect unless provider is "tensorrt")");
  }
  if (kind == ProviderKind::automatic) {
    refuse_any({{"provider_library", !options.provider_library.empty()}},
               "has no effect without provider. Set that to the name of the library's provider");
  } else if (kind == ProviderKind::named) {
    refuse_any({{"precision", options.precision == Precision::fp32}},
               R"(cannot hold this provider to "fp32". Ask for that in provider_options)");
  } else if (options.device != "auto" && (kind == ProviderKind::cpu) != (options.device == "cpu")) {
    fail(kInvalid, "The provider {} does not run on the device {}. Leave device out.",
         quote(options.provider), quote(options.device));
  }
}

void check_running(const Options& options) {
  if (options.lanes < 0 || options.lanes > kMaxLanes) {
    fail(kInvalid, "lanes must be from 0 to {}, not {}.", kMaxLanes, options.lanes);
  }
  if (options.max_queue == 0) fail(kInvalid, "max_queue must be 1 or more.");
  if (std::isnan(options.verify) || options.verify < 0 || options.verify > 1) {
    fail(kInvalid, "verify must be from 0 to 1, the share of requests, not {}.", options.verify);
  }
  if (options.idle_release.count() < 0 || options.idle_release > kMaxIdleRelease) {
    fail(kInvalid, "idle_release must be from 0 to a year, not {} seconds.",
         std::chrono::duration<double>(options.idle_release).count());
  }
  check_batching(options);
}

}  // namespace

void check_model_options(const Options& options) {
  check_running(options);
  if (options.threads < 0 || options.threads > kMaxThreads) {
    fail(kInvalid, "threads must be from 0 to {}, not {}.", kMaxThreads, options.threads);
  }
  check_provider(options);
  check_rewrites(options);
  refuse_scope(options, OptionScope::pipeline, "is for a pipeline. Give it there");
}

void check_pipeline_options(const Options& options) {
  check_running(options);
  refuse_scope(options, OptionScope::load,
               "is for loading a model. Give it to the pipeline's models");
}

void check_graphs_on(bool is_gpu, const Options& options, const std::string& reason) {
  if (is_gpu || options.graphs != Graphs::require) return;
  fail(ErrorCode::unsupported,
       R"(graphs is "require", but the CPU has none{}. Set graphs to "auto", or use a GPU.)",
       reason.empty() ? "" : " (" + reason + ")");
}

std::size_t memory_limit_on(const Device* device, const Options& options) {
  return options.memory_limit == 0 && device != nullptr ? device->total_bytes()
                                                        : options.memory_limit;
}

std::vector<std::string> listed_devices(const std::string& device) {
  std::vector<std::string> devices(1);
  for (const char letter : device) {
    if (letter == ',') {
      devices.emplace_back();
    } else if (letter != ' ' || !devices.back().empty()) {
      devices.back() += letter;
    }
  }
  if (devices.size() > kMaxReplicas) {
    fail(kInvalid, "device may list up to {} replicas, not {}.", kMaxReplicas, devices.size());
  }
  const auto all_start_with = [&](std::string_view kind) {
    return std::ranges::all_of(devices, [&](const auto& one) { return one.starts_with(kind); });
  };
  if (devices.size() == 1 || all_start_with("cuda") || all_start_with("dml") ||
      all_start_with("cpu"))
    return devices;
  fail(kInvalid,
       R"(A list of devices must name only GPUs, as "cuda:0,cuda:1" does, or only "cpu", not {}.)",
       quote(device));
}

}  // namespace ortlane
