#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/capture_rules.h"
#include "onnx/stored_tensor.h"
#include "runtime/session.h"
#include "tensorrt/stage.h"
#include "tools/tier_preview.h"

namespace ortlane {

struct BatchingFacts {
  std::string obstacle;             ///< With what to do about it. Empty if `max_batch` works.
  std::map<std::string, int> axes;  ///< Of the ports that have rows.
};

/// What can be said of a model without capturing or compiling it.
struct Inspection {
  Signature signature;
  std::optional<std::int64_t> opset;
  std::vector<Weight> weights;  ///< All but the small ones, the largest first.
  std::string gpu;              ///< Where the nodes were placed. Empty if that is predicted.
  std::optional<NodeSites> sites;
  std::vector<ir::Diagnostic> graph_obstacles;
  TierPreview tier;
  BatchingFacts batching;
  std::vector<tensorrt::ProfilePreview> profiles;
  std::vector<std::string> notes;
};

/// Works without a GPU, and builds no kernel or TensorRT engine. `shapes` are for the tier.
Inspection inspect_model(const std::filesystem::path& file, const Options& options,
                         const Shapes& shapes = {});

/// The part of that which follows from a session on `provider`: all but the tier, batching and
/// profiles.
Inspection inspect_graph(const ModelSource& source, const Provider& provider,
                         const Options& options);

}  // namespace ortlane
