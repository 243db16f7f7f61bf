#pragma once

// For inference_session.h, and not part of the API.

#include <onnxruntime_cxx_api.h>

#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "ortlane/ort_choice.h"
#include "ortlane/ort_run_options.h"
#include "ortlane/ort_values.h"

namespace ortlane::detail {

inline Ort::Exception as_ort_exception(const Error& error) {
  if (error.code() ==
      ErrorCode::cancelled) {  // Programs know this failure by ONNX Runtime's words.
    return {"Exiting due to terminate flag being set to true.", ORT_FAIL};
  }
  if (error.ort_status() != 0) return {error.what(), static_cast<OrtErrorCode>(error.ort_status())};
  if (error.code() == ErrorCode::invalid_argument) return {error.what(), ORT_INVALID_ARGUMENT};
  return {error.what(), error.code() == ErrorCode::invalid_model ? ORT_NO_SUCHFILE : ORT_FAIL};
}

/// The arguments of one run.
struct OrtCall {
  const char* const* input_names;
  std::span<const Ort::Value> inputs;
  const char* const* output_names;
  std::span<Ort::Value> outputs;  ///< Tensors are written into, and the others are set.
  std::vector<bool> on_device{};  ///< For each output that is set. Empty means the host for all.
};

/// What stands behind an `InferenceSession`: ONNX Runtime's session, a `Model`, or both.
class Server {
 public:
  /// Has only a `Model`.
  Server(const Ort::Env& env, const ModelSource& source, const Options& options,
         const OrtApiBase* base) try {
    load(env, source, options, base);
  } catch (const Error& error) {
    throw as_ort_exception(error);
  }

  /// Has ONNX Runtime's session, so a load fails or writes files just as that does.
  Server(const Ort::Env& env, const ModelSource& source, const Ort::SessionOptions& given,
         OrtPrepackedWeightsContainer* prepacked, const std::optional<Options>& wanted) {
    if (wanted && !(wanted->preprocess.empty() && wanted->postprocess.empty() &&
                    wanted->state.empty() && wanted->constants.empty())) {
      throw Ort::Exception(
          "ONNX Runtime's session has no preprocess, postprocess, state or constants. To use "
          "those, leave out the Ort::SessionOptions.",
          ORT_INVALID_ARGUMENT);
    }
    auto options = static_cast<OrtSessionOptions*>(given) ? given.Clone() : Ort::SessionOptions();
    if (!options.HasConfigEntry(kRecordProviders)) options.AddConfigEntry(kRecordProviders, "1");
    plain_ = open_plain(env, source, options, prepacked);
    if (options.GetConfigEntry(kRecordProviders) != "1") {
      objection_ = std::string("the config entry ") + kRecordProviders + " hides its providers";
      return;
    }
    options_probe_.emplace(env, options);
    const Choice choice(plain_, *options_probe_, source, wanted);
    own_graphs_ = choice.own_graphs();
    objection_ = choice.objection();
    if (!objection_.empty()) return;
    try {
      load(env, source, choice.options(), OrtGetApiBase());
    } catch (const Error& error) {
      objection_ = std::string("ortlane cannot load it: ") + error.what();
    }
  }

  bool has_plain() const { return static_cast<OrtSession*>(plain_) != nullptr; }
  bool has_model() const { return model_.has_value(); }
  /// Whether a binding is ONNX Runtime's own, whose fixed buffers suit any provider's graphs.
  bool binds_on_plain() const { return !model_ || own_graphs_ == OwnGraphs::elsewhere; }
  const std::string& objection() const { return objection_; }

  Ort::Session& plain() {
    if (has_plain()) return plain_;
    throw Ort::Exception(
        "This needs ONNX Runtime's own session. Make the InferenceSession with "
        "Ort::SessionOptions, or use its model().",
        ORT_NOT_IMPLEMENTED);
  }

  const Model& model() const {
    if (model_) return *model_;
    throw Ort::Exception("ONNX Runtime serves this session, because " + objection_ + '.', ORT_FAIL);
  }

  Ort::Value share(const Ort::Value& value) { return run_probe_->share(value); }

  /// Returns false, with `call` unchanged, if ONNX Runtime's session is to serve it.
  bool try_model(const Ort::RunOptions& options, const OrtCall& call) {
    if (!model_) return false;
    const bool has_other = has_plain() && own_graphs_ != OwnGraphs::elsewhere;
    const auto finding = run_probe_->examine(options);
    if (has_other && (finding != Finding::nothing || asks_for_plain(options))) return false;
    try {
      if (finding == Finding::terminate) throw Error(ErrorCode::cancelled, "");
      if (finding == Finding::adapter) {
        throw Error(ErrorCode::unsupported, "Only ONNX Runtime's own session takes an adapter.");
      }
      return run_on_model(options, call, has_other);
    } catch (const Error& error) {
      // ONNX Runtime takes some calls that a `Model` refuses, and has its own words for the rest.
      const bool refused =
          error.code() == ErrorCode::invalid_argument || error.code() == ErrorCode::unsupported;
      if (has_other && refused) return false;
      throw as_ort_exception(error);
    }
  }

  /// The options for a run of ONNX Runtime's session on memory that its graphs do not know.
  const Ort::RunOptions& without_own_graphs(const Ort::RunOptions& options) {
    // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): callers use it in one expression.
    if (own_graphs_ == OwnGraphs::off) return options;
    if (own_graphs_ == OwnGraphs::elsewhere) {
      throw Ort::Exception(
          "The provider's graph option would give every Run the first one's answer. Switch it off, "
          "or use an IoBinding with fixed buffers on the device." +
              (model_ ? "" : " ortlane cannot serve the session, because " + objection_ + '.'),
          ORT_FAIL);
    }
    // Options cannot be copied, so the entry goes into the caller's.
    const std::lock_guard lock(mutex_);
    const bool given = static_cast<OrtRunOptions*>(options) != nullptr;
    const Ort::RunOptions& used = given ? options : spare_options_;
    const char* id = Ort::GetApi().GetRunConfigEntry(used, kGraphId);
    if (id == nullptr || std::string_view(id) != kNoGraph) {
      Ort::ThrowOnError(Ort::GetApi().AddRunConfigEntry(used, kGraphId, kNoGraph));
    }
    return used;
  }

 private:
  using Finding = RunOptionsProbe::Finding;

  static Ort::Session open_plain(const Ort::Env& env, const ModelSource& source,
                                 const Ort::SessionOptions& options,
                                 OrtPrepackedWeightsContainer* prepacked) {
    const auto& [path, bytes] = source;
    if (bytes.data() == nullptr) {
      return prepacked != nullptr ? Ort::Session(env, path.c_str(), options, prepacked)
                                  : Ort::Session(env, path.c_str(), options);
    }
    return prepacked != nullptr ? Ort::Session(env, bytes.data(), bytes.size(), options, prepacked)
                                : Ort::Session(env, bytes.data(), bytes.size(), options);
  }

  void load(const Ort::Env& env, const ModelSource& source, const Options& options,
            const OrtApiBase* base) {
    use_runtime(base);
    model_ = source.load(options);
    watcher_.emplace(run_probe_.emplace(env));
  }

  static bool asks_for_plain(const Ort::RunOptions& options) {
    if (static_cast<OrtRunOptions*>(options) == nullptr) return false;
    const int level = options.GetRunLogSeverityLevel();
    return level == ORT_LOGGING_LEVEL_VERBOSE || level == ORT_LOGGING_LEVEL_INFO ||
           Ort::GetApi().GetRunConfigEntry(options, "memory.enable_memory_arena_shrinkage") !=
               nullptr;
  }

  /// The program then counts on that stream's order for device memory.
  bool may_use_callers_stream() {
    std::call_once(stream_probed_,
                   [&] { callers_stream_ = options_probe_->may_use_callers_stream(); });
    return callers_stream_;
  }

  bool run_on_model(const Ort::RunOptions& given, const OrtCall& call, bool has_other) {
    if (call.outputs.empty())
      throw Error(ErrorCode::invalid_argument, "Ask for at least one output.");
    bool uses_device = std::ranges::count(call.on_device, true) > 0;
    RunOptions options{.outputs = {call.output_names, call.output_names + call.outputs.size()},
                       .keep_on_device = uses_device};
    Inputs inputs;
    inputs.reserve(call.inputs.size());
    for (std::size_t index = 0; index < call.inputs.size(); ++index) {
      Value value = from_ort(call.inputs[index]);
      uses_device |= value.kind() == Value::Kind::tensor && !value.tensor().location().on_host();
      inputs.emplace_back(call.input_names[index], std::move(value));
    }
    std::vector<bool> is_buffer(call.outputs.size());
    for (std::size_t index = 0; index < call.outputs.size(); ++index) {
      if (!is_numeric_tensor(call.outputs[index])) continue;
      is_buffer[index] = true;
      options.into.push_back({call.output_names[index], from_ort(call.outputs[index]).tensor()});
      uses_device |= !options.into.back().tensor.location().on_host();
    }
    if (has_other && uses_device && may_use_callers_stream()) return false;

    const TerminateWatcher::Scope watched(*watcher_, given);
    options.stop = watched.token();
    const Outputs results = model_->run(inputs, options);
    for (std::size_t index = 0; index < call.outputs.size(); ++index) {
      if (is_buffer[index]) continue;
      const Value& result = results.at(index).value;
      const bool misplaced =
          options.keep_on_device && !call.on_device[index] && result.kind() == Value::Kind::tensor;
      call.outputs[index] = misplaced ? to_ort(result.tensor().to_host()) : to_ort(result);
    }
    return true;
  }

  Ort::Session plain_{nullptr};
  std::optional<OptionsProbe> options_probe_;
  OwnGraphs own_graphs_ = OwnGraphs::off;
  std::string objection_;
  std::optional<Model> model_;
  std::optional<RunOptionsProbe> run_probe_;
  std::optional<TerminateWatcher> watcher_;

  std::once_flag stream_probed_;
  bool callers_stream_ = false;
  std::mutex mutex_;
  Ort::RunOptions spare_options_;  ///< For a run that is given null ones.
};

}  // namespace ortlane::detail
