#pragma once

#include <future>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/non_copyable.h"
#include "device/memory_budget.h"
#include "onnx/stored_tensor.h"
#include "platform/memory.h"
#include "runtime/session.h"

namespace ortlane {

struct LoadedWeights {
  std::vector<NamedWeight> tensors;
  std::string route;
};

LoadedWeights read_to_host(std::span<const Weight> weights,
                           const std::shared_ptr<MemoryBudget>& budget, const Options& options);

/// All in one block on the budget's device.
LoadedWeights read_to_device(std::span<const Weight> weights,
                             const std::shared_ptr<MemoryBudget>& budget, const Options& options);

/// Views of weights where they lie, for a session to copy while it opens on this thread. That is
/// their one read, into memory that the session can free when it packs or folds them. Weights in
/// memory of ours would stay beside their packed forms for good.
class LentWeights : NonCopyable {
 public:
  /// For a little-endian host. Brings the files into the page cache, reporting progress.
  LentWeights(std::span<const Weight> weights, const Options& options);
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

/// `read_abs_max` for a whole model. The first large weight that it is asked about makes it read
/// all the large ones, on several threads. The results are not cached: showing that they still hold
/// would take the same read.
FindAbsMax parallel_abs_max(std::vector<Weight> weights);

}  // namespace ortlane
