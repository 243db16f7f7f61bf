#include "api/announce.h"

#include "core/log.h"
#include "runtime/loader.h"

namespace ortlane {

void log_load(const Model& model, std::string_view name, Clock::time_point start) {
  if (!is_logged(LogLevel::warning)) return;
  const Report report = model.report();
  std::vector<std::string> devices;
  for (const ReplicaReport& replica : report.replicas) devices.push_back(replica.device);
  if (devices.empty()) devices.push_back(report.device);
  const bool chosen = !report.device_reason.empty();
  // Whoever installed the CUDA provider expects a GPU.
  const bool unexpected = chosen && model.device().on_host() && runtime_info().has_cuda;
  write_log(unexpected ? LogLevel::warning : LogLevel::info,
            "{} is ready after {:.2f} s, on {} ({}) with ONNX Runtime {}.{}", name,
            std::chrono::duration<double>(Clock::now() - start).count(), join(devices),
            report.device_name, report.runtime_version,
            chosen ? " Chosen because: " + report.device_reason : "");
  for (const std::string& notice : report.notices)
    write_log(LogLevel::info, "{}: {}", name, notice);
}

}  // namespace ortlane
