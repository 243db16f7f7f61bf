#include "tools/doctor.h"

#include <array>
#include <climits>

#include "core/text.h"
#include "device/cuda/cuda_device.h"
#include "device/cuda/nvrtc.h"
#include "onnx/proto.h"
#include "onnx/structure.h"
#include "ortlane/model.h"
#include "platform/system.h"
#include "runtime/cuda_libraries.h"
#include "runtime/loader.h"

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
  return graphs == Graphs::require
             ? format("a small model runs on {}, as a graph", model.report().device_name)
             : "a small model runs";
}

/// Adds a finding with the text that `look` returns or throws. Returns whether `look` succeeded.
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
    diagnosis.findings.push_back({name, !path.empty(), path.empty() ? absent : to_utf8(path)});
  }
  check_cuda_libraries(found, driver_version);
  return format("built for CUDA {}, and has its libraries", found.cuda_major);
}

}  // namespace

std::string negation_model() {
  using wire::bytes_field;
  using wire::integer_field;
  const auto shape = bytes_field(proto::kShapeDimension, integer_field(proto::kDimensionSize, 2));
  const auto element =
      integer_field(proto::kTypeElement, static_cast<std::uint64_t>(DType::float32));
  const auto type =
      bytes_field(proto::kPortType,
                  bytes_field(proto::kTypeTensor, element + bytes_field(proto::kTypeShape, shape)));
  const auto node = bytes_field(proto::kNodeInput, "x") + bytes_field(proto::kNodeOutput, "y") +
                    bytes_field(proto::kNodeOperator, "Neg");
  return model_around(bytes_field(proto::kGraphNode, node) +
                      bytes_field(proto::kGraphName, "doctor") +
                      bytes_field(proto::kGraphInput, bytes_field(proto::kPortName, "x") + type) +
                      bytes_field(proto::kGraphOutput, bytes_field(proto::kPortName, "y") + type));
}

Diagnosis diagnose() {
  Diagnosis diagnosis;
  const bool has_runtime = examine(diagnosis, "ONNX Runtime", [] {
    return format("{}, {}", runtime_info().version, to_utf8(runtime_info().path));
  });
  diagnosis.cpu_works =
      has_runtime && examine(diagnosis, "cpu", [] { return try_model("cpu", Graphs::off); });

  int driver_version = INT_MAX;  // Without a driver, report no problem of versions.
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
                    to_utf8(cuda::Nvrtc::find(driver_version).path()));
    });
  }
  diagnosis.cuda_works = has_driver && has_provider && examine(diagnosis, "cuda:0", [] {
                           return try_model("cuda:0", Graphs::require);
                         });
  diagnosis.directml_works =
      platform::kIsWindows && has_runtime &&
      examine(diagnosis, "DirectML", [] { return try_model("dml:0", Graphs::require); });
  if (has_runtime) examine(diagnosis, "TensorRT (optional)", load_tensorrt);
  return diagnosis;
}

}  // namespace ortlane
