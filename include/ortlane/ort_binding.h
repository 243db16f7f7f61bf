#pragma once

// For inference_session.h, and not part of the API.

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "ortlane/ort_server.h"

namespace ortlane::detail {

/// Values by name, in the order in which the names were first bound.
struct BoundValues {
  std::vector<std::string> names;
  std::vector<Ort::Value> values;
  std::vector<bool> on_device;  ///< Where an output without a value is wanted.

  void set(const char* name, Ort::Value value, bool wanted_on_device = false) {
    const auto index = static_cast<std::size_t>(std::ranges::find(names, name) - names.begin());
    if (index == names.size()) {
      names.emplace_back(name);
      values.emplace_back(nullptr);
      on_device.push_back(false);
    }
    values[index] = std::move(value);
    on_device[index] = wanted_on_device;
  }

  std::vector<const char*> c_names() const {
    std::vector<const char*> all;
    all.reserve(names.size());
    for (const std::string& name : names) all.push_back(name.c_str());
    return all;
  }
};

/// A binding whose runs a `Model` serves. ONNX Runtime's own cannot be read back.
class ModelBinding {
 public:
  explicit ModelBinding(Server& server) : server_(server) {
    if (!server.has_plain()) return;
    const auto names = server.plain().GetInputNames();
    const auto places = server.plain().GetMemoryInfoForInputs();
    for (std::size_t index = 0; index < names.size(); ++index) {
      if (is_device_memory(places[index])) uploaded_.push_back(names[index]);
    }
  }

  void BindInput(const char* name, const Ort::Value& value) {
    // ONNX Runtime uploads such an input now, so the caller is free to reuse it before the run.
    const bool copied = std::ranges::count(uploaded_, name) > 0 && is_numeric_tensor(value) &&
                        !is_device_memory(value.GetTensorMemoryInfo());
    inputs_.set(name, copied ? to_ort(Tensor::copy_of(from_ort(value).tensor().view()))
                             : server_.share(value));
  }
  void BindOutput(const char* name, const Ort::Value& value) {
    outputs_.set(name, server_.share(value));
  }
  void BindOutput(const char* name, const OrtMemoryInfo* place) {
    outputs_.set(name, Ort::Value(nullptr), is_device_memory(Ort::ConstMemoryInfo(place)));
  }
  void ClearBoundInputs() { inputs_ = {}; }
  void ClearBoundOutputs() { outputs_ = {}; }

  /// ONNX Runtime waits for the whole GPU once an input on it is bound.
  void SynchronizeInputs() {
    for (std::size_t index = 0; index < inputs_.values.size(); ++index) {
      const Ort::Value& value = inputs_.values[index];
      if (!is_numeric_tensor(value) || !is_device_memory(value.GetTensorMemoryInfo())) continue;
      Ort::IoBinding waiting(server_.plain());
      waiting.BindInput(inputs_.names[index].c_str(), value);
      waiting.SynchronizeInputs();
      return;
    }
  }
  /// A run has finished when it returns.
  void SynchronizeOutputs() {}

  std::vector<std::string> GetOutputNames() const { return outputs_.names; }
  std::vector<Ort::Value> GetOutputValues() const {
    std::vector<Ort::Value> shared;
    for (const Ort::Value& value : outputs_.values) {
      shared.push_back(static_cast<OrtValue*>(value) ? server_.share(value) : Ort::Value(nullptr));
    }
    return shared;
  }

  /// As in ONNX Runtime, an output that one run has made is written into by the next.
  void run(const Ort::RunOptions& options) {
    const auto input_names = inputs_.c_names();
    const auto output_names = outputs_.c_names();
    if (server_.try_model(options, {input_names.data(), inputs_.values, output_names.data(),
                                    outputs_.values, outputs_.on_device})) {
      return;
    }
    Ort::IoBinding plain(server_.plain());
    for (std::size_t index = 0; index < input_names.size(); ++index) {
      plain.BindInput(input_names[index], inputs_.values[index]);
    }
    for (std::size_t index = 0; index < output_names.size(); ++index) {
      if (static_cast<OrtValue*>(outputs_.values[index]) != nullptr) {
        plain.BindOutput(output_names[index], outputs_.values[index]);
      } else {
        const bool on_device = outputs_.on_device[index];
        plain.BindOutput(output_names[index],
                         memory_info(on_device ? server_.model().device() : Location::cpu()));
      }
    }
    server_.plain().Run(server_.without_own_graphs(options), plain);
    outputs_.values = plain.GetOutputValues();
  }

 private:
  Server& server_;
  std::vector<std::string> uploaded_;  ///< The inputs that ONNX Runtime's session reads on the GPU.
  BoundValues inputs_;
  BoundValues outputs_;
};

}  // namespace ortlane::detail
