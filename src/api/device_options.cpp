#include "api/device_options.h"

#include <algorithm>

#include "core/text.h"

namespace ortlane {
namespace {

constexpr std::size_t kMaxReplicas = 64;

}  // namespace

void check_graphs_on(const Device* device, const Options& options, const std::string& reason) {
  if (device != nullptr || options.graphs != Graphs::require) return;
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
  if (devices.size() == 1 || all_start_with("cuda") || all_start_with("cpu")) return devices;
  fail(kInvalid,
       R"(A list of devices must name only GPUs, as "cuda:0,cuda:1" does, or only "cpu", not {}.)",
       quote(device));
}

}  // namespace ortlane
