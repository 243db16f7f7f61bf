#pragma once

#include <memory>
#include <utility>

#include "ortlane/export.h"
#include "ortlane/future.h"
#include "ortlane/options.h"
#include "ortlane/value.h"

namespace ortlane {

class OpenSequence;

/// One caller's recurrent state, kept on the device. Any thread may call any method, and calls
/// take effect in the order in which they were made. Copies are handles on the same sequence,
/// which closes when the last of them goes, after its submitted steps have finished.
class ORTLANE_API Sequence {
 public:
  /// For the library, which alone can make an `OpenSequence`.
  explicit Sequence(std::shared_ptr<OpenSequence> open) : open_(std::move(open)) {}

  /// One step. `inputs` leave out the state, and the results have it only if it is asked for.
  /// A step that fails leaves the state as it was.
  Outputs run(const Inputs& inputs, const RunOptions& options = {}) const;
  /// As `Model::submit`. The steps after one that fails still run.
  Future submit(const Inputs& inputs, const RunOptions& options = {}) const;

  /// A host copy of the state, for `reset` or `Model::sequence`. Zeros whose shape the first step
  /// has yet to show are left out.
  Inputs state() const;
  /// A new sequence that starts where this one is now.
  Sequence fork() const;
  /// Goes back to the sequence's start, but for the parts of the state that `state` gives.
  void reset(const Inputs& state = {}) const;
  /// Waits for the submitted steps, and frees the state. It may be called again.
  void close() const;

 private:
  friend class Model;
  OpenSequence& open() const;

  std::shared_ptr<OpenSequence> open_;
};

}  // namespace ortlane
