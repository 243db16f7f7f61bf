#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "ortlane/model.h"
#include "runtime/session.h"

namespace ortlane {

/// How far the plan for one set of shapes would come, if its kernels pass their check and are
/// faster than ONNX Runtime's.
struct TierPreview {
  std::string
      tier;  ///< "eager", "captured", "compiled" or "in pieces". Empty if that cannot be told.
  std::string reason{};  ///< Why it is not "compiled".
  Shapes shapes{};
  int kernels = 0;
  std::vector<ir::Diagnostic> runtime_nodes{};
};

/// What the graph as written tells of a model that cannot be captured.
struct CutPreview {
  bool may_compile_whole = false;
  std::optional<TierPreview> in_pieces{};
};

CutPreview preview_cutting(const ModelSource& source, const Options& options);

/// Inputs that the model runs: of the `stated` shapes, and of guessed sizes where those say none.
Inputs find_example(const std::filesystem::path& file, const Options& options,
                    const Shapes& stated);

/// Without a device, `provider` stands in for an H100, and the graph is the one as written, after
/// the rewrites. A model that cannot be captured gets a graph only by being compiled whole.
TierPreview preview_compiling(const ModelSource& source, const Provider& provider,
                              const Options& options, const Inputs& example, bool can_be_captured);

}  // namespace ortlane
