#pragma once

#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "device/memory_budget.h"
#include "tensorrt/profiles.h"
#include "weights/sources.h"

namespace ortlane::tensorrt {

/// What one engine is built from, besides the network.
struct EngineBuildSpec {
  Profile profile;
  NamedRanges ranges;
  /// Of the graph, the weights, the profile, the options and ONNX Runtime's version.
  std::string key;
  /// The same without the weights, since a retrained model has the same kernels to time.
  std::string timing_key;
};

/// A model as TensorRT is given it. It needs no GPU, and depends on no file.
struct Network {
  /// The model on the provider that is behind TensorRT, without graphs. It gives the ports, and
  /// serves the trial of batching, whose shapes no engine need take.
  std::shared_ptr<Stage> cuda_stage;
  /// It has plugins or a precompiled engine, so `cuda_stage` has only the ports.
  bool needs_tensorrt = false;
  /// As written, since TensorRT does its own fusing, with the weights on the host.
  SessionSpec spec;
  std::set<std::string, std::less<>> used_names;
  std::set<std::string> outer_names;  ///< From `names_outside_subgraphs`.
  Settings settings;
  std::vector<EngineBuildSpec> build_specs;
  bool is_memory_only = false;  ///< As `ModelSource` has it. An engine holds the weights.
};

/// The model with its constants. Throws `invalid_model`.
ParsedModel parse_for_tensorrt(const ModelSource& source, const Options& options);

Network read_network(std::shared_ptr<const Provider> provider, const ModelSource& source,
                     const std::shared_ptr<MemoryBudget>& budget, const Options& options,
                     Report& report);

// Where TensorRT declines a node, its parts of the model have inputs in the middle of the graph,
// and the provider wants ranges for those too.

/// The spec with a name for each axis of the inner tensors, which the provider may insist on.
SessionSpec with_named_axes(const Network& network);

/// The tensors that the provider's error asks ranges for. Empty for any other error.
std::vector<std::string> tensors_without_range(std::string_view error);

/// Finds their ranges by running the model, without TensorRT, at the ends of the profile. Those
/// that other values give another shape are left out.
NamedRanges measure_ranges(const std::vector<std::string>& tensors, const Profile& profile,
                           const Network& network, const Provider& provider,
                           const std::shared_ptr<MemoryBudget>& budget);

}  // namespace ortlane::tensorrt
