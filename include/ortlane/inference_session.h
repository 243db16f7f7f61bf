#pragma once

// A replacement for `Ort::Session`, for programs that are written against ONNX Runtime's C++ API.
// It is the one header of ours that needs ONNX Runtime's, version 1.24 or newer.

#include <onnxruntime_cxx_api.h>

#include <cstring>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "ortlane/ort_values.h"
#include "ortlane/ortlane.hpp"

namespace ortlane {

/// Any thread may call `Run`. Errors are `Ort::Exception`s.
class InferenceSession {
 public:
  /// Runs on the program's own copy of ONNX Runtime, whose one environment is `env`. A program that
  /// loads that copy itself passes its `base`.
  InferenceSession(const Ort::Env& /*env*/, const std::filesystem::path& path,
                   const Options& options = {}, const OrtApiBase* base = OrtGetApiBase())
      : model_(translating([&] {
          use_runtime(base);
          return Model::load(path, options);
        })) {}

  /// Results are on the host. `Ort::RunOptions` cannot be read back, and have no effect.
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
  void Run(const Ort::RunOptions& /*options*/, const char* const* input_names,
           const Ort::Value* input_values, std::size_t input_count, const char* const* output_names,
           Ort::Value* output_values, std::size_t output_count) const {
    translating([&] {
      if (output_count == 0)
        throw Error(ErrorCode::invalid_argument, "Ask for at least one output.");
      Inputs inputs;
      inputs.reserve(input_count);
      for (std::size_t index = 0; index < input_count; ++index) {
        inputs.emplace_back(input_names[index], detail::from_ort(input_values[index]));
      }
      RunOptions options{.outputs = {output_names, output_names + output_count}};
      std::vector<bool> is_buffer(output_count);
      for (std::size_t index = 0; index < output_count; ++index) {
        if (!detail::is_numeric_tensor(output_values[index])) continue;
        is_buffer[index] = true;
        options.into.push_back(
            {output_names[index], detail::from_ort(output_values[index]).tensor()});
      }
      const Outputs results = model_.run(inputs, options);
      for (std::size_t index = 0; index < output_count; ++index) {
        if (!is_buffer[index]) output_values[index] = detail::to_ort(results.at(index).value);
      }
    });
  }

  std::size_t GetInputCount() const { return model_.inputs().size(); }
  std::size_t GetOutputCount() const { return model_.outputs().size(); }
  std::vector<std::string> GetInputNames() const { return names(model_.inputs()); }
  std::vector<std::string> GetOutputNames() const { return names(model_.outputs()); }

  Ort::AllocatedStringPtr GetInputNameAllocated(std::size_t index, OrtAllocator* allocator) const {
    return allocated_name(port(model_.inputs(), index), allocator);
  }
  Ort::AllocatedStringPtr GetOutputNameAllocated(std::size_t index, OrtAllocator* allocator) const {
    return allocated_name(port(model_.outputs(), index), allocator);
  }

  /// For tensors. `model().inputs()` and `model().outputs()` describe every kind of port.
  Ort::TypeInfo GetInputTypeInfo(std::size_t index) const {
    return type_info(port(model_.inputs(), index));
  }
  Ort::TypeInfo GetOutputTypeInfo(std::size_t index) const {
    return type_info(port(model_.outputs(), index));
  }

  /// For `warm_up`, `report` and the rest.
  const Model& model() const { return model_; }

 private:
  static OrtErrorCode status_of(const Error& error) {
    if (error.ort_status() != 0) return static_cast<OrtErrorCode>(error.ort_status());
    if (error.code() == ErrorCode::invalid_argument) return ORT_INVALID_ARGUMENT;
    return error.code() == ErrorCode::invalid_model ? ORT_NO_SUCHFILE : ORT_FAIL;
  }

  template <class Action>
  static std::invoke_result_t<Action> translating(const Action& action) {
    try {
      return action();
    } catch (const Error& error) {
      throw Ort::Exception(error.what(), status_of(error));
    }
  }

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

  Model model_;
};

}  // namespace ortlane
