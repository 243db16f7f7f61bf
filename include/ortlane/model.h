#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "ortlane/export.h"
#include "ortlane/future.h"
#include "ortlane/options.h"
#include "ortlane/port.h"
#include "ortlane/report.h"
#include "ortlane/sequence.h"
#include "ortlane/slot.h"
#include "ortlane/value.h"

namespace ortlane {

class ModelImpl;

/// A shape for each of some inputs.
using Shapes = std::map<std::string, Shape>;

/// A loaded model. Any thread may call any method. Copies are handles on the same model, which
/// closes when the last of them and of its slots goes, after its submitted requests have finished.
class ORTLANE_API Model {
 public:
  /// Loads an `.onnx` or `.ort` file.
  static Model load(const std::filesystem::path& path, const Options& options = {});
  /// `bytes` are read before this returns. External data is looked for in `options.base_dir`.
  static Model load_bytes(std::span<const std::byte> bytes, const Options& options = {});

  /// For the library, which alone can make a `ModelImpl`.
  explicit Model(std::shared_ptr<ModelImpl> impl) : impl_(std::move(impl)) {}

  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;
  /// Initializers that a call may override by passing them as inputs.
  const std::vector<Port>& overridable_initializers() const;
  /// The outputs that a call gets only by asking: those that a postprocessor or a pipeline's later
  /// model reads, and the scale and offset of resized frames.
  const std::vector<Port>& intermediates() const;
  const Metadata& metadata() const;
  Location device() const;

  /// Inputs have been read when this returns, unless `options.stream` orders the reading.
  Outputs run(const Inputs& inputs, const RunOptions& options = {}) const;
  /// Copies the inputs, waits for room in the queue, and returns. Wrong inputs and a full queue
  /// throw here; later failures reach the future.
  Future submit(const Inputs& inputs, const RunOptions& options = {}) const;

  /// An input whose declared shape is fixed may be left out of `shapes`.
  Slot slot(const Shapes& shapes = {}) const;
  /// Host memory of zeros, to reuse as an input or with `into`. For a GPU it is pinned.
  Tensor buffer(DType dtype, Shape shape) const;

  /// Starts a sequence of a model that has the option `state`. State that `start` leaves out is
  /// zeros. Its other inputs are copied to the device once, and feed every step.
  Sequence sequence(const Inputs& start = {}) const;
  /// One step of each of `sequences`, which get one row of the inputs each, in order. The outputs
  /// have their rows in that order too. If it fails, no sequence has stepped.
  Outputs run_sequences(std::span<const Sequence> sequences, const Inputs& inputs,
                        const RunOptions& options = {}) const;

  /// Prepares every lane for calls with these inputs' shapes and these `options.outputs`, in every
  /// bucket of `max_batch` and `pad`. Inputs that leave out the state prepare for sequences' steps.
  void warm_up(const Inputs& examples, const RunOptions& options = {}) const;
  /// The same, with generated values: floats in [-1, 1], integers 0 or 1.
  void warm_up_shapes(const Shapes& shapes = {}, const RunOptions& options = {}) const;

  /// Times the settings that matter for inputs like these, each in a process of its own, and leaves
  /// the fastest whose answers match in the cache, for later loads.
  TuningReport tune(const Inputs& examples, const TuneOptions& options = {}) const;
  TuningReport tune_shapes(const Shapes& shapes = {}, const TuneOptions& options = {}) const;

  /// Returns a test for whether `stream` has passed the work now queued on it. Device tensors of
  /// earlier calls on that stream may then be freed.
  std::function<bool()> mark(StreamHandle stream) const;

  Stats stats() const;
  Report report() const;

  /// Gives back the memory that no weight, plan, running request or held result needs.
  void trim(TrimOptions options = {}) const;
  /// Waits for running requests, fails waiting ones as `closed`, and frees the model. Results
  /// stay valid, and so do the ports, `stats` and `report`. It may be called again.
  void close() const;

 private:
  friend class ModelImpl;
  friend class Pipeline;
  ModelImpl& impl() const;

  std::shared_ptr<ModelImpl> impl_;
};

}  // namespace ortlane
