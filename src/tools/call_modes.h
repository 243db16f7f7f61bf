#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "core/samples.h"
#include "device/device.h"
#include "device/memory_budget.h"
#include "ortlane/model.h"
#include "tools/examples.h"

namespace ortlane {

/// Acts as a caller that has its tensors on the GPU already, and a stream of its own.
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

// Each mode of calling compares the results only after its last call, so that it also catches a
// result that a later call overwrites.

/// Receives each result on the host, with the baseline's, on the calling thread.
using CompareFn = std::function<void(const Outputs& got, const Outputs& wanted)>;
using Samples = std::span<const Sample>;

inline constexpr int kConcurrentCallers = 8;

void call_sequentially(const Model& model, Samples samples, const CompareFn& compare);
/// Returns how many of the `lanes` had a graph to replay.
int call_on_each_lane(const Model& model, int lanes, Samples samples, const CompareFn& compare);
void call_from_threads(const Model& model, Samples samples, const CompareFn& compare);
/// Overwrites each call's inputs as soon as `submit` has returned.
void submit_all(const Model& model, Samples samples, const CompareFn& compare);
/// Every input must be a tensor.
void call_through_slots(const Model& model, Samples samples, const CompareFn& compare);
/// Gives a buffer for each output that is a tensor of numbers, first pageable and then pinned.
void call_into_buffers(const Model& model, Samples samples, const CompareFn& compare);
void call_with_device_tensors(const Model& model, Device& device, Samples samples,
                              const CompareFn& compare);

// The functions below exercise the options `max_batch`, `pad` and `state`, and return a description
// of their calls.

/// Calls that fill each bucket, that are padded up to one, and that are split.
std::string call_in_batches(const Model& model, Examples& examples, const CompareFn& compare);

/// Calls of each size in `pad`, and of a size that is padded up to it.
std::string call_padded(const Model& model,
                        const std::map<std::string, std::vector<std::int64_t>>& pad,
                        Examples& examples, const CompareFn& compare);

/// Steps several sequences concurrently, and compares their outputs and final state with a baseline
/// that is fed its own state. With `max_batch` it also steps them in one call.
std::string step_sequences(const Model& model, const Options& options, Examples& examples,
                           const CompareFn& compare);

}  // namespace ortlane
