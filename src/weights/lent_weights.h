#pragma once

#include <future>
#include <map>
#include <span>
#include <vector>

#include "onnx/stored_tensor.h"
#include "platform/mapping.h"
#include "runtime/session.h"

namespace ortlane {

/// Views of weights where they lie, for a session to copy while it opens on this thread. That is
/// their one read, into memory that the session can free when it packs or folds them. Weights in
/// memory of ours would stay beside their packed forms for good.
class LentWeights {
 public:
  /// For a little-endian host. Brings the files into the page cache, reporting progress.
  LentWeights(std::span<const Weight> weights, const Options& options);
  LentWeights(const LentWeights&) = delete;
  LentWeights& operator=(const LentWeights&) = delete;
  ~LentWeights() { finished_.set_value(); }

  const std::vector<NamedWeight>& tensors() const { return tensors_; }
  /// Throws `WeightError` if a file shrank or failed, so that some of the views gave zeros.
  void check_all_read() const;

 private:
  std::byte* start_of(const DataFile& file);

  platform::AcceptBusErrors on_copying_thread_;
  std::map<const DataFile*, platform::Mapping> mappings_;
  std::vector<NamedWeight> tensors_;
  std::promise<void> finished_;
  std::future<void> sweeper_;  ///< Keeps the pages that have been copied from adding up.
};

}  // namespace ortlane
