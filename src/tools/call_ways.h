#pragma once

// The ways of calling a model. Each holds its results until its last call has ended and only then
// shows them, so that one which a later call overwrites is seen too.

#include <functional>
#include <span>

#include "core/samples.h"
#include "device/device.h"
#include "ortlane/model.h"

namespace ortlane {

/// Is shown each answer on the host, beside the baseline's, on the calling thread.
using Judge = std::function<void(const Outputs& got, const Outputs& wanted)>;
using Samples = std::span<const Sample>;

inline constexpr int kConcurrentCallers = 8;

/// For calls that should not fail because the model sheds load.
RunOptions waiting_for_room();

void call_in_turn(const Model& model, Samples samples, const Judge& judge);
/// Returns how many of the `lanes` had a graph to replay.
int call_on_each_lane(const Model& model, int lanes, Samples samples, const Judge& judge);
void call_from_threads(const Model& model, Samples samples, const Judge& judge);
/// Wipes each call's inputs as soon as `submit` has returned.
void submit_all(const Model& model, Samples samples, const Judge& judge);
/// Every input must be a tensor.
void call_through_slots(const Model& model, Samples samples, const Judge& judge);
/// Gives a buffer for each output that is a tensor of numbers, pinned and pageable by turns.
void call_into_buffers(const Model& model, Samples samples, const Judge& judge);
void call_with_device_tensors(const Model& model, Device& device, Samples samples,
                              const Judge& judge);

}  // namespace ortlane
