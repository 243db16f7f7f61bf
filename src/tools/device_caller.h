#pragma once

#include <memory>

#include "device/memory_budget.h"
#include "ortlane/model.h"

namespace ortlane {

/// Plays a caller whose tensors are on the GPU already, and who has a stream of its own.
class DeviceCaller {
 public:
  explicit DeviceCaller(Device& device)
      : budget_(std::make_shared<MemoryBudget>(&device, 0)), stream_(device) {}

  /// Queues the numeric tensors' uploads. `inputs` and the result must last until `finish`.
  Inputs upload(const Inputs& inputs) const;
  /// The results stay on the device, and must be released before this caller is.
  Outputs run(const Model& model, const Inputs& uploaded) const {
    return model.run(uploaded, {.keep_on_device = true, .stream = stream_.handle()});
  }
  void finish() const { stream_.synchronize(); }

 private:
  std::shared_ptr<MemoryBudget> budget_;
  Stream stream_;
};

}  // namespace ortlane
