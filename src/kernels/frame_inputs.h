#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "exec/runner.h"
#include "exec/stage_graph.h"
#include "kernels/resize.h"
#include "ortlane/options.h"

namespace ortlane {

/// Resizes each call's frames on the caller's thread, ahead of the batcher and the executor. Those
/// then meet one shape for frames of every size, which so share a batch and a CUDA graph.
///
/// A `ResizeStage` that reads an earlier model's output, or whose model has state, stays in the
/// stage graph. There it needs a plan for each size of frame.
class FrameInputs {
 public:
  FrameInputs(const StageGraph& whole, const Options& options);

  /// `whole`, or a stage graph with the same edges, without the stages that run ahead. Their
  /// outputs become feeds, after all others.
  StageGraph rest_of(const StageGraph& whole) const;
  /// `options`, with the batch axes of the frames and of the added feeds.
  Options with_batch_axes(Options options) const;
  /// The signature of the rest, without the added feeds.
  Signature for_callers(Signature rest) const;

  /// Makes a caller's request one for the rest. The request then points into `resized`.
  /// If memory runs out, it trims `runner` and tries again.
  void resize(Request& request, Inputs& resized, const TensorCopier& copier, Runner& runner) const;

 private:
  struct Resizer {
    std::size_t part;
    std::size_t feed;
    std::shared_ptr<const ResizeStage> stage;
  };

  std::vector<Resizer> resizers_;
  std::size_t callers_feeds_;
  std::vector<std::string> frame_names_;
  std::vector<Port> added_feeds_;
  std::vector<std::size_t> unread_feeds_;  ///< The frames that the rest does not read.
};

}  // namespace ortlane
