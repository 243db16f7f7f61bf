#pragma once

// Replacements for `Ort::Session` and `Ort::IoBinding`, for programs that are written against ONNX
// Runtime's C++ API. It is the one header of our API that needs ONNX Runtime's, 1.24 or newer.

#include <onnxruntime_cxx_api.h>

#include <cstring>
#include <filesystem>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "ortlane/ort_binding.h"
#include "ortlane/ort_server.h"
#include "ortlane/ortlane.hpp"

namespace ortlane {

class IoBinding;

/// Any thread may call `Run`. Errors are `Ort::Exception`s. Copies are handles on the same session.
///
/// With `Ort::SessionOptions` it opens ONNX Runtime's own session, which answers the queries. A
/// `Model` serves the runs where it is faster and gives the same answers.
class InferenceSession {
 public:
  /// To be assigned to.
  explicit InferenceSession(std::nullptr_t) {}

  /// `options` may be null.
  InferenceSession(const Ort::Env& env, const std::filesystem::path& path,
                   const Ort::SessionOptions& options,
                   OrtPrepackedWeightsContainer* prepacked = nullptr)
      : InferenceSession(env, detail::ModelSource{.path = path}, options, prepacked, std::nullopt) {
  }
  InferenceSession(const Ort::Env& env, const void* bytes, std::size_t size,
                   const Ort::SessionOptions& options,
                   OrtPrepackedWeightsContainer* prepacked = nullptr)
      : InferenceSession(env, source_of(bytes, size), options, prepacked, std::nullopt) {}

  /// These ask for a `Model` with `more`, such as `max_batch`, even on the CPU. The session's
  /// providers decide its device.
  InferenceSession(const Ort::Env& env, const std::filesystem::path& path,
                   const Ort::SessionOptions& options, const Options& more)
      : InferenceSession(env, detail::ModelSource{.path = path}, options, nullptr, more) {}
  InferenceSession(const Ort::Env& env, const void* bytes, std::size_t size,
                   const Ort::SessionOptions& options, const Options& more)
      : InferenceSession(env, source_of(bytes, size), options, nullptr, more) {}

  /// Loads only a `Model`, on the program's own copy of ONNX Runtime. A program that loads that
  /// copy itself passes its `base`. It is a template so that `{}` means `Ort::SessionOptions`.
  template <class = void>
  InferenceSession(const Ort::Env& env, const std::filesystem::path& path,
                   const Options& options = {}, const OrtApiBase* base = OrtGetApiBase())
      : server_(std::make_shared<detail::Server>(env, detail::ModelSource{.path = path}, options,
                                                 base)) {}

  /// Results are on the host.
  std::vector<Ort::Value> Run(const Ort::RunOptions& options, const char* const* input_names,
                              const Ort::Value* input_values, std::size_t input_count,
                              const char* const* output_names, std::size_t output_count) const {
    std::vector<Ort::Value> results;
    results.reserve(output_count);
    while (results.size() < output_count) results.emplace_back(nullptr);
    Run(options, input_names, input_values, input_count, output_names, results.data(),
        output_count);
    return results;
  }

  /// Writes into each of `output_values` that is a tensor, on the host or the device, and sets the
  /// others.
  void Run(const Ort::RunOptions& options, const char* const* input_names,
           const Ort::Value* input_values, std::size_t input_count, const char* const* output_names,
           Ort::Value* output_values, std::size_t output_count) const {
    const detail::OrtCall call{
        input_names, {input_values, input_count}, output_names, {output_values, output_count}};
    if (server().try_model(options, call)) return;
    plain().Run(server().without_own_graphs(options), input_names, input_values, input_count,
                output_names, output_values, output_count);
  }

  void Run(const Ort::RunOptions& options, const IoBinding& binding) const;

  /// ONNX Runtime's session serves these two.
  void Run(const Ort::RunOptions& options, const Ort::IoBinding& binding) const {
    plain().Run(options, binding);
  }
  void RunAsync(const Ort::RunOptions& options, const char* const* input_names,
                const Ort::Value* input_values, std::size_t input_count,
                const char* const* output_names, Ort::Value* output_values,
                std::size_t output_count, RunAsyncCallbackFn callback, void* user_data) const {
    plain().RunAsync(server().without_own_graphs(options), input_names, input_values, input_count,
                     output_names, output_values, output_count, callback, user_data);
  }

  std::size_t GetInputCount() const {
    return has_plain() ? plain().GetInputCount() : model().inputs().size();
  }
  std::size_t GetOutputCount() const {
    return has_plain() ? plain().GetOutputCount() : model().outputs().size();
  }
  std::vector<std::string> GetInputNames() const {
    return has_plain() ? plain().GetInputNames() : names(model().inputs());
  }
  std::vector<std::string> GetOutputNames() const {
    return has_plain() ? plain().GetOutputNames() : names(model().outputs());
  }
  Ort::AllocatedStringPtr GetInputNameAllocated(std::size_t index, OrtAllocator* allocator) const {
    return has_plain() ? plain().GetInputNameAllocated(index, allocator)
                       : allocated_name(port(model().inputs(), index), allocator);
  }
  Ort::AllocatedStringPtr GetOutputNameAllocated(std::size_t index, OrtAllocator* allocator) const {
    return has_plain() ? plain().GetOutputNameAllocated(index, allocator)
                       : allocated_name(port(model().outputs(), index), allocator);
  }
  /// Without `Ort::SessionOptions`, only for tensors. `model()` describes every kind of port.
  Ort::TypeInfo GetInputTypeInfo(std::size_t index) const {
    return has_plain() ? plain().GetInputTypeInfo(index) : type_info(port(model().inputs(), index));
  }
  Ort::TypeInfo GetOutputTypeInfo(std::size_t index) const {
    return has_plain() ? plain().GetOutputTypeInfo(index)
                       : type_info(port(model().outputs(), index));
  }

  // These need a session that was made with `Ort::SessionOptions`.
  Ort::ModelMetadata GetModelMetadata() const { return plain().GetModelMetadata(); }
  std::size_t GetOverridableInitializerCount() const {
    return plain().GetOverridableInitializerCount();
  }
  std::vector<std::string> GetOverridableInitializerNames() const {
    return plain().GetOverridableInitializerNames();
  }
  Ort::AllocatedStringPtr GetOverridableInitializerNameAllocated(std::size_t index,
                                                                 OrtAllocator* allocator) const {
    return plain().GetOverridableInitializerNameAllocated(index, allocator);
  }
  Ort::TypeInfo GetOverridableInitializerTypeInfo(std::size_t index) const {
    return plain().GetOverridableInitializerTypeInfo(index);
  }
  std::vector<Ort::ValueInfo> GetInputs() const { return plain().GetInputs(); }
  std::vector<Ort::ValueInfo> GetOutputs() const { return plain().GetOutputs(); }
  std::vector<Ort::ConstMemoryInfo> GetMemoryInfoForInputs() const {
    return plain().GetMemoryInfoForInputs();
  }
  std::vector<Ort::ConstMemoryInfo> GetMemoryInfoForOutputs() const {
    return plain().GetMemoryInfoForOutputs();
  }
  std::vector<Ort::ConstEpDevice> GetEpDeviceForInputs() const {
    return plain().GetEpDeviceForInputs();
  }
  std::vector<Ort::ConstEpDevice> GetEpDeviceForOutputs() const {
    return plain().GetEpDeviceForOutputs();
  }
  std::vector<Ort::ConstEpAssignedSubgraph> GetEpGraphAssignmentInfo() const {
    return plain().GetEpGraphAssignmentInfo();
  }
  int GetOpset(const std::string& domain) const { return plain().GetOpset(domain); }
  std::uint64_t GetProfilingStartTimeNs() const { return plain().GetProfilingStartTimeNs(); }
  Ort::AllocatedStringPtr EndProfilingAllocated(OrtAllocator* allocator) const {
    return plain().EndProfilingAllocated(allocator);
  }
  void SetEpDynamicOptions(const char* const* keys, const char* const* values,
                           std::size_t count) const {
    plain().SetEpDynamicOptions(keys, values, count);
  }
  Ort::ConstSession GetConst() const { return plain().GetConst(); }
  Ort::UnownedSession GetUnowned() const { return plain().GetUnowned(); }
  /// For `Ort::Allocator`, `Ort::IoBinding` and the C API. Runs through these are ONNX Runtime's.
  operator Ort::Session&() const { return plain(); }
  operator OrtSession*() const { return server_ ? static_cast<OrtSession*>(plain()) : nullptr; }

  explicit operator bool() const { return server_ != nullptr; }

  /// Why ONNX Runtime's session serves every run. Empty if there is a `model()`.
  const std::string& fallback_reason() const { return server().objection(); }
  /// For `warm_up`, `report` and the rest. Throws if there is a `fallback_reason()`.
  const Model& model() const { return server().model(); }

 private:
  friend class IoBinding;

  InferenceSession(const Ort::Env& env, const detail::ModelSource& source,
                   const Ort::SessionOptions& options, OrtPrepackedWeightsContainer* prepacked,
                   const std::optional<Options>& more)
      : server_(std::make_shared<detail::Server>(env, source, options, prepacked, more)) {}

  static detail::ModelSource source_of(const void* bytes, std::size_t size) {
    return {.bytes = {static_cast<const char*>(bytes), size}};
  }

  detail::Server& server() const {
    if (server_) return *server_;
    throw Ort::Exception("This session is null. Assign a loaded one to it.", ORT_INVALID_ARGUMENT);
  }
  bool has_plain() const { return server().has_plain(); }
  Ort::Session& plain() const { return server().plain(); }

  static const Port& port(const std::vector<Port>& ports, std::size_t index) {
    if (index < ports.size()) return ports[index];
    throw Ort::Exception("There is no port " + std::to_string(index) + ": the model has " +
                             std::to_string(ports.size()) + ".",
                         ORT_INVALID_ARGUMENT);
  }

  static std::vector<std::string> names(const std::vector<Port>& ports) {
    std::vector<std::string> all;
    all.reserve(ports.size());
    for (const Port& each : ports) all.push_back(each.name);
    return all;
  }

  static Ort::AllocatedStringPtr allocated_name(const Port& of, OrtAllocator* allocator) {
    void* copy = allocator->Alloc(allocator, of.name.size() + 1);
    std::memcpy(copy, of.name.c_str(), of.name.size() + 1);
    return {static_cast<char*>(copy), Ort::detail::AllocatedFree(allocator)};
  }

  static Ort::TypeInfo type_info(const Port& of) {
    if (of.kind != Value::Kind::tensor) {
      throw Ort::Exception(of.name + " is a " + of.type + ". Read its type from model().",
                           ORT_NOT_IMPLEMENTED);
    }
    std::vector<std::int64_t> sizes;
    std::vector<std::string> symbols;
    for (const auto& [size, name] : of.shape.value_or(std::vector<Dimension>{})) {
      sizes.push_back(size);
      symbols.push_back(name);
    }
    const Ort::TensorTypeAndShapeInfo info(detail::element_type_of(of.dtype), sizes, &symbols);
    return Ort::TypeInfo::CreateTensorInfo(info.GetConst());
  }

  std::shared_ptr<detail::Server> server_;
};

/// Has the methods of `Ort::IoBinding`, and its runs take the path of the session's plain `Run`s.
/// One thread at a time may use it.
class IoBinding {
 public:
  /// To be assigned to.
  explicit IoBinding(std::nullptr_t) {}
  explicit IoBinding(const InferenceSession& session)
      : state_(std::make_unique<State>(session.server_, open(session.server()))) {}

  void BindInput(const char* name, const Ort::Value& value) {
    visit([&](auto& binding) { binding.BindInput(name, value); });
  }
  void BindOutput(const char* name, const Ort::Value& value) {
    visit([&](auto& binding) { binding.BindOutput(name, value); });
  }
  void BindOutput(const char* name, const OrtMemoryInfo* place) {
    visit([&](auto& binding) { binding.BindOutput(name, place); });
  }
  void ClearBoundInputs() {
    visit([](auto& binding) { binding.ClearBoundInputs(); });
  }
  void ClearBoundOutputs() {
    visit([](auto& binding) { binding.ClearBoundOutputs(); });
  }
  void SynchronizeInputs() {
    visit([](auto& binding) { binding.SynchronizeInputs(); });
  }
  void SynchronizeOutputs() {
    visit([](auto& binding) { binding.SynchronizeOutputs(); });
  }
  /// ONNX Runtime uses the allocator only for scratch, so none is needed.
  std::vector<std::string> GetOutputNames(OrtAllocator* /*allocator*/ = nullptr) const {
    return visit([](auto& binding) { return binding.GetOutputNames(); });
  }
  std::vector<Ort::Value> GetOutputValues(OrtAllocator* /*allocator*/ = nullptr) const {
    return visit([](auto& binding) { return binding.GetOutputValues(); });
  }

  explicit operator bool() const { return state_ != nullptr; }

 private:
  friend class InferenceSession;
  using Either = std::variant<Ort::IoBinding, detail::ModelBinding>;

  struct State {
    State(std::shared_ptr<detail::Server> owner, Either opened)
        : server(std::move(owner)), binding(std::move(opened)) {}

    std::shared_ptr<detail::Server> server;
    Either binding;
  };

  static Either open(detail::Server& server) {
    if (server.binds_on_plain()) return Ort::IoBinding(server.plain());
    return detail::ModelBinding(server);
  }

  template <class Action>
  std::invoke_result_t<Action, Ort::IoBinding&> visit(const Action& action) const {
    if (state_) return std::visit(action, state_->binding);
    throw Ort::Exception("This binding is null. Assign one to it.", ORT_INVALID_ARGUMENT);
  }

  std::unique_ptr<State> state_;
};

inline void InferenceSession::Run(const Ort::RunOptions& options, const IoBinding& binding) const {
  if (!binding.state_ || binding.state_->server != server_) {
    throw Ort::Exception("A binding runs only on the session that it was made for.",
                         ORT_INVALID_ARGUMENT);
  }
  if (auto* ours = std::get_if<detail::ModelBinding>(&binding.state_->binding)) {
    ours->run(options);
  } else {
    plain().Run(options, std::get<Ort::IoBinding>(binding.state_->binding));
  }
}

}  // namespace ortlane
