#pragma once

// For inference_session.h, and not part of the API. Decides whether a `Model` can stand in for a
// session that ONNX Runtime has opened, and with which options.

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "ortlane/ort_probes.h"
#include "ortlane/ortlane.hpp"
#include "ortlane/outline.h"

namespace ortlane::detail {

/// A model's file, or its bytes if the path is empty.
struct ModelSource {
  std::filesystem::path path{};
  std::string_view bytes{};

  Model load(const Options& options) const {
    return path.empty() ? Model::load_bytes(std::as_bytes(std::span(bytes)), options)
                        : Model::load(path, options);
  }
};

inline constexpr const char* kRecordProviders = "session.record_ep_graph_assignment_info";

/// Whether ONNX Runtime's own graphs are on, which replay without reading a plain `Run`'s inputs.
enum class OwnGraphs {
  off,
  on_cuda,    ///< A run option switches them off for one run.
  elsewhere,  ///< Such as TensorRT's, which nothing switches off.
};

class Choice {
 public:
  /// `wanted` is set if the program asks for a `Model` even where it has nothing to add.
  Choice(const Ort::Session& plain, OptionsProbe& probe, const ModelSource& source,
         const std::optional<Options>& wanted)
      : plain_(plain), probe_(probe), options_(wanted.value_or(Options{})) {
    // The load of a session must not fail where ONNX Runtime's own succeeds.
    options_.when_unbatchable = WhenUnbatchable::run_alone;
    for (const auto& part : plain.GetEpGraphAssignmentInfo()) providers_.insert(part.GetEpName());
    providers_.erase("CPUExecutionProvider");
    on_cuda_ = providers_ == std::set<std::string>{"CUDAExecutionProvider"};
    try {
      objection_ = examine(source, wanted.has_value());
    } catch (const std::exception& failure) {
      objection_ = std::string("its options fail a trial: ") + failure.what();
    }
  }

  /// Why ONNX Runtime must serve the session. Empty if a `Model` with `options()` may.
  const std::string& objection() const { return objection_; }
  const Options& options() const { return options_; }

  OwnGraphs own_graphs() const {
    // The run option does no harm, so it is also used where the probes could not tell.
    if (on_cuda_ && (probe_.logged_graph_option() || !probed_)) return OwnGraphs::on_cuda;
    const bool elsewhere = !providers_.empty() && probe_.logged_graph_option();
    return elsewhere ? OwnGraphs::elsewhere : OwnGraphs::off;
  }

 private:
  std::string examine(const ModelSource& source, bool wanted) {
    if (providers_.empty() && !wanted) return "ortlane is no faster on the CPU without batching";
    // Before any probe, which would write the files that some of these ask for.
    if (std::string key = read_config(); !key.empty()) return "the config entry " + key + " is set";
    std::optional<Outline> outline;
    try {
      outline = read_outline(source.path, source.bytes, options_.base_dir);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the options may supply that data.
    }
    const auto sizes = probe_.open_without_nodes(outline.value_or(Outline{}));
    if (on_cuda_ && probe_.multiplies_in_full_float32() &&
        options_.precision == Precision::automatic) {
      options_.precision = Precision::fp32;
    }
    probed_ = true;

    // Only a `Model` on CUDA gives new answers where TensorRT's graph would repeat an old one.
    const bool needed = own_graphs() == OwnGraphs::elsewhere;
    if (!providers_.empty() && !on_cuda_ && !needed) return "it runs on " + *providers_.begin();
    if (!outline) return "ortlane cannot read its nodes and weights";
    if (!wanted && !needed) {
      if (!outline->cache_node.empty()) return outline->cache_node + " updates a KV cache";
      if (!outline->random_node.empty()) return outline->random_node + " draws random numbers";
    }
    if (auto name = probe_.supplied_weight(*outline); !name.empty()) {
      return "the options supply \"" + name + '"';
    }
    auto size = sizes.begin();
    for (const std::string& name : outline->dimension_names) {
      if (const std::int64_t fixed = *size++; fixed >= 0) options_.dimensions[name] = fixed;
    }
    if (std::any_of(size, sizes.end(), [](std::int64_t fixed) { return fixed >= 0; })) {
      return "a dimension is fixed by its denotation";
    }
    options_.device = providers_.empty() ? "cpu" : "cuda:" + std::to_string(gpu_index());
    return read_settings();
  }

  /// Returns a key that only ONNX Runtime's own session can honour, or "".
  std::string read_config() {
    using namespace std::string_view_literals;
    constexpr std::array kForOrt{"ep.context_enable"sv,
                                 "ep.share_ep_contexts"sv,
                                 "session.collect_node_memory_stats_to_file"sv,
                                 "session.debug_layout_transformation"sv,
                                 "session.enable_moe_expert"sv,
                                 "session.moe.offload"sv,
                                 "session.optimized_model_filepath"sv,
                                 "session.use_env_allocators"sv};
    for (const auto& entry : probe_.config()) {
      const auto& [key, value] = entry;
      const auto starts = [&](std::string_view prefix) { return entry.first.starts_with(prefix); };
      if (std::ranges::any_of(kForOrt, starts)) {
        if (!value.empty() && value != "0") return key;
      } else if (key == "session.model_external_initializers_file_folder_path") {
        options_.set("base_dir", value);
      } else if (key != kRecordProviders) {
        options_.session_config.insert(entry);
      }
    }
    return {};
  }

  std::string read_settings() {
    if (plain_.GetProfilingStartTimeNs() != 0) return "it profiles";
    const auto level = probe_.logged("graph_optimization_level");
    if (!level || *level > static_cast<long>(Optimization::all)) return "its options are unknown";
    if (probe_.logged("use_deterministic_compute") != 0) return "it asks for deterministic compute";
    if (probe_.logged("use_per_session_threads") != 1) return "it uses the global thread pool";
    options_.optimization = std::min(options_.optimization, static_cast<Optimization>(*level));
    if (options_.threads == 0) {
      options_.threads = static_cast<int>(probe_.logged("thread_pool_size").value_or(0));
    }
    for (std::size_t index = 0; index < plain_.GetOutputCount(); ++index) {
      // ONNX Runtime's API cannot make all of the other values, such as an empty sequence.
      if (plain_.GetOutputTypeInfo(index).GetONNXType() != ONNX_TYPE_TENSOR) {
        return "an output is not a tensor";
      }
    }
    return {};
  }

  int gpu_index() const {
    for (const auto& places : {plain_.GetMemoryInfoForInputs(), plain_.GetMemoryInfoForOutputs()}) {
      for (const Ort::ConstMemoryInfo& place : places) {
        if (is_device_memory(place)) return place.GetDeviceId();
      }
    }
    throw Error(ErrorCode::unsupported, "no input or output shows which GPU it runs on");
  }

  const Ort::Session& plain_;
  OptionsProbe& probe_;
  Options options_;
  std::set<std::string> providers_;  ///< Those with nodes, but for the CPU.
  bool on_cuda_ = false;
  bool probed_ = false;
  std::string objection_;
};

}  // namespace ortlane::detail
