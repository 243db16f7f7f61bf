#pragma once

// For inference_session.h, and not part of the API. ONNX Runtime has no getters for most of what
// `Ort::SessionOptions` hold, so that is learnt from tiny models that it opens with them.

#include <onnxruntime_cxx_api.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ortlane/ort_values.h"
#include "ortlane/outline.h"

namespace ortlane::detail {

/// Writes the probes' models. The numbers are those of the fields in onnx.proto.
namespace probe {

inline std::string varint(std::uint64_t number) {
  std::string bytes;
  for (; number >= 128; number >>= 7U) bytes += static_cast<char>(number | 128U);
  return bytes + static_cast<char>(number);
}

inline std::string field(unsigned number, std::uint64_t value) {
  return varint(number << 3U) + varint(value);
}

inline std::string field(unsigned number, std::string_view content) {
  return varint(number << 3U | 2U) + varint(content.size()).append(content);
}

/// A float tensor, with a `Dimension` message for each axis.
inline std::string port(std::string_view name, const std::vector<std::string>& axes) {
  std::string shape;
  for (const std::string& axis : axes) shape += field(1, axis);
  return field(1, name) + field(2, field(1, field(1, 1) + field(2, shape)));
}

inline std::string model(const std::string& graph) {
  return field(1, 8) + field(8, field(2, 17)) + field(8, field(1, "ortlane") + field(2, 1)) +
         field(7, field(2, "probe") + graph);
}

/// One node from x to y, which are square. `fields` are its operator and any further input.
inline std::string one_node(const std::string& fields, std::uint64_t size) {
  const std::vector axes(2, field(1, size));
  return model(field(1, field(1, "x") + field(2, "y") + fields) + field(11, port("x", axes)) +
               field(12, port("y", axes)));
}

inline Ort::Session open(const OrtEnv* env, const std::string& bytes,
                         const Ort::SessionOptions& options) {
  OrtSession* session = nullptr;
  Ort::ThrowOnError(
      Ort::GetApi().CreateSessionFromArray(env, bytes.data(), bytes.size(), options, &session));
  return Ort::Session(session);
}

/// Runs a model of `one_node`, and returns the first element of y.
inline float run(Ort::Session& session, const Ort::RunOptions& options, std::vector<float>& x,
                 std::int64_t size) {
  const std::array shape{size, size};
  const auto input = Ort::Value::CreateTensor(host_memory(), x.data(), x.size(), shape.data(), 2);
  const char* const from = "x";
  const char* const to = "y";
  return *session.Run(options, &from, &input, 1, &to, 1)[0].GetTensorData<float>();
}

struct StreamKernel {
  void** stream;

  void Compute(OrtKernelContext* given) const {
    const Ort::KernelContext context(given);
    *stream = context.GetGPUComputeStream();
    context.GetOutput(0, {1, 1});
  }
};

/// Notes the stream that the CUDA provider computes on.
struct StreamOperator : Ort::CustomOpBase<StreamOperator, StreamKernel> {
  explicit StreamOperator(void** noted) : stream(noted) {}

  void* CreateKernel(const OrtApi& /*api*/, const OrtKernelInfo* /*info*/) const {
    return new StreamKernel{stream};
  }
  const char* GetName() const { return "Stream"; }
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): that is how it is overridden.
  const char* GetExecutionProviderType() const { return "CUDAExecutionProvider"; }
  std::size_t GetInputTypeCount() const { return 1; }
  std::size_t GetOutputTypeCount() const { return 1; }
  auto GetInputType(std::size_t /*index*/) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
  auto GetOutputType(std::size_t /*index*/) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }

  void** stream;
};

}  // namespace probe

/// The run option that makes ONNX Runtime's CUDA provider neither capture nor replay.
inline constexpr const char* kGraphId = "gpu_graph_id";
inline constexpr const char* kNoGraph = "-1";

/// Asks questions of one `Ort::SessionOptions`, which it leaves unchanged.
class OptionsProbe {
 public:
  OptionsProbe(const OrtEnv* env, const Ort::SessionOptions& given)
      : env_(env), options_(given.Clone()) {
    OrtKeyValuePairs* entries = nullptr;
    Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(given, &entries));
    for (auto& entry : Ort::KeyValuePairs(entries).GetKeyValuePairs()) config_.insert(entry);
    // A probe must not write over the files that the program asked for, nor print.
    options_.DisableProfiling().SetOptimizedModelFilePath(ORT_TSTR(""));
    options_.SetLogSeverityLevel(ORT_LOGGING_LEVEL_INFO);
    Ort::ThrowOnError(Ort::GetApi().SetUserLoggingFunction(options_, note, &log_));
  }
  OptionsProbe(const OptionsProbe&) = delete;
  OptionsProbe& operator=(const OptionsProbe&) = delete;

  const std::map<std::string, std::string>& config() const { return config_; }

  /// Opens a model without nodes that has the outline's named and denoted axes, and returns the
  /// sizes that the options give them. Throws if the options have external initializers.
  std::vector<std::int64_t> open_without_nodes(const Outline& outline) {
    std::vector<std::string> axes;
    for (const auto& name : outline.dimension_names) axes.push_back(probe::field(2, name));
    for (const auto& denotation : outline.denotations) axes.push_back(probe::field(3, denotation));
    const std::string x = probe::port("x", axes);
    const auto session =
        probe::open(env_, probe::model(probe::field(11, x) + probe::field(12, x)), options_);
    return session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape();
  }

  /// A number from the list of options that ONNX Runtime has logged for a probe.
  std::optional<long> logged(const std::string& name) const {
    const std::size_t at = log_.find(name + ':');
    if (at == std::string::npos) return std::nullopt;
    return std::strtol(&log_[at + name.size() + 1], nullptr, 10);
  }

  /// Whether ONNX Runtime has said, for a probe, that a provider's graph option is on.
  bool logged_graph_option() const { return log_.find("as requested by the user") != log_.npos; }

  /// The first weight or file of the model that the options supply, or "". ONNX Runtime refuses a
  /// second value for a name, which gives the first one away.
  std::string supplied_weight(const Outline& outline) const {
    const OrtApi& api = Ort::GetApi();
    char filler = 0;
    char* file = &filler;
    const std::size_t length = 1;
    const auto value = Ort::Value::CreateTensor(host_memory(), &filler, length, nullptr, 0,
                                                ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8);
    const Ort::SessionOptions copy = options_.Clone();
    for (const std::string& name : outline.tensors) {
      if (!Ort::Status(api.AddInitializer(copy, name.c_str(), value)).IsOK()) return name;
    }
    for (const std::string& location : outline.locations) {
      const std::filesystem::path path(std::u8string(location.begin(), location.end()));
      const ORTCHAR_T* name = path.c_str();
      const Ort::Status status(
          api.AddExternalInitializersFromFilesInMemory(copy, &name, &file, &length, 1));
      if (!status.IsOK()) return location;
    }
    return {};
  }

  /// Whether a float32 product keeps the bits that TF32 drops, as it does with `use_tf32=0`.
  bool multiplies_in_full_float32() {
    constexpr std::int64_t kSize = 256;
    auto session = probe::open(
        env_, probe::one_node(probe::field(1, "x") + probe::field(4, "MatMul"), kSize), options_);
    std::vector<float> x(kSize * kSize);
    x[0] = 1 + 0x1p-15F;
    return probe::run(session, without_graph(), x, kSize) != 1;
  }

  /// Whether CUDA may compute on a stream of the program's. Two sessions share only such a one.
  bool may_use_callers_stream() try {
    void* stream = nullptr;
    const probe::StreamOperator noting(&stream);
    Ort::CustomOpDomain domain("ortlane");
    domain.Add(&noting);
    Ort::SessionOptions options = options_.Clone();
    options.Add(domain);
    const auto bytes = probe::one_node(probe::field(4, "Stream") + probe::field(7, "ortlane"), 1);
    std::array sessions{probe::open(env_, bytes, options), probe::open(env_, bytes, options)};
    std::vector<float> x(1);
    probe::run(sessions[0], without_graph(), x, 1);
    const void* first = stream;
    probe::run(sessions[1], without_graph(), x, 1);
    return stream == first;
  } catch (const Ort::Exception&) {
    return true;
  }

 private:
  static void ORT_API_CALL note(void* log, OrtLoggingLevel /*severity*/, const char* /*category*/,
                                const char* /*id*/, const char* /*place*/, const char* message) {
    static_cast<std::string*>(log)->append(message).push_back('\n');
  }

  static Ort::RunOptions without_graph() {
    Ort::RunOptions options;
    options.AddConfigEntry(kGraphId, kNoGraph);
    return options;
  }

  const OrtEnv* env_;
  std::string log_;
  Ort::SessionOptions options_;
  std::map<std::string, std::string> config_;
};

}  // namespace ortlane::detail
