#include "tools/doctor.h"

#include <array>
#include <climits>

#include "core/text.h"
#include "device/cuda/cuda_device.h"
#include "device/cuda/nvrtc.h"
#include "ortlane/model.h"
#include "runtime/cuda_libraries.h"
#include "runtime/loader.h"
#include "tools/tiny_model.h"

namespace ortlane {
namespace {

std::string try_model(const std::string& device, Graphs graphs) {
  const std::string bytes = negation_model();
  const auto model =
      Model::load_bytes(std::as_bytes(std::span(bytes)), {.device = device, .graphs = graphs});
  for (const float value : {1.0F, 2.0F, 3.0F}) {
    const std::array x{value, 10 * value};
    const auto results = model.run({{"x", TensorView(x, {2})}});
    const auto y = results["y"].values<float>();
    if (y[0] != -x[0] || y[1] != -x[1])
      fail(ErrorCode::runtime, "A small model gave a wrong answer.");
  }
  return graphs == Graphs::require ? "a small model runs, as a CUDA graph" : "a small model runs";
}

/// Adds what `look` returns, or what it throws. Returns whether it succeeded.
template <class Look>
bool examine(Diagnosis& diagnosis, const std::string& subject, const Look& look) {
  Finding finding{.subject = subject, .detail = {}};
  try {
    finding.detail = look();
    finding.ok = true;
  } catch (const Error& failure) {
    finding.detail = failure.what();
  }
  diagnosis.findings.push_back(finding);
  return finding.ok;
}

std::string look_for_libraries(Diagnosis& diagnosis, int driver_version) {
  const CudaLibraries found = load_cuda_libraries();
  for (const auto& [name, required, path] : found.libraries) {
    const char* absent = required ? "not found" : "not found; only some operators need it";
    diagnosis.findings.push_back({name, !path.empty(), path.empty() ? absent : path.string()});
  }
  check_cuda_libraries(found, driver_version);
  return format("built for CUDA {}, and has its libraries", found.cuda_major);
}

}  // namespace

Diagnosis diagnose() {
  Diagnosis diagnosis;
  const bool has_runtime = examine(diagnosis, "ONNX Runtime", [] {
    return format("{}, {}", runtime_info().version, runtime_info().path.string());
  });
  diagnosis.cpu_works =
      has_runtime && examine(diagnosis, "cpu", [] { return try_model("cpu", Graphs::off); });

  int driver_version = INT_MAX;  // Without a driver, its version is no further complaint.
  const bool has_driver = examine(diagnosis, "NVIDIA driver", [&] {
    driver_version = cuda::driver_version();
    return format("CUDA {}.{}; {}", driver_version / 1000, driver_version % 1000 / 10,
                  join(cuda::device_names()));
  });
  const bool has_provider = has_runtime && examine(diagnosis, "CUDA provider", [&] {
                              return look_for_libraries(diagnosis, driver_version);
                            });
  if (has_provider) {
    examine(diagnosis, "NVRTC", [&] {
      return format("{}, for preprocess and state",
                    cuda::Nvrtc::find(driver_version).path().string());
    });
  }
  diagnosis.cuda_works = has_driver && has_provider && examine(diagnosis, "cuda:0", [] {
                           return try_model("cuda:0", Graphs::require);
                         });
  if (has_runtime) examine(diagnosis, "TensorRT (optional)", load_tensorrt);
  return diagnosis;
}

}  // namespace ortlane
