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

namespace ortlane {

struct BatchingFacts {
  std::string obstacle;             ///< With what to do about it. Empty if `max_batch` works.
  std::map<std::string, int> axes;  ///< Of the ports that have rows.
};

/// What can be said of a model without running a request.
struct Inspection {
  Signature signature;
  std::optional<std::int64_t> opset;
  std::vector<Weight> weights;  ///< All but the small ones, the largest first.
  std::string gpu;              ///< Where the nodes were placed. Empty if that is predicted.
  std::optional<NodeSites> sites;
  std::vector<ir::Diagnostic> graph_obstacles;
  BatchingFacts batching;
  std::vector<tensorrt::ProfilePreview> profiles;
  std::vector<std::string> notes;
};

/// Works without a GPU, and builds no TensorRT engine.
Inspection inspect_model(const std::filesystem::path& file, const Options& options);

/// The part of that which follows from a session on `provider`: all but batching and profiles.
Inspection inspect_graph(const ModelSource& source, const Provider& provider,
                         const Options& options);

}  // namespace ortlane
