#pragma once

#include <memory>
#include <vector>

#include "core/waiting.h"
#include "device/memory_budget.h"
#include "exec/device_context.h"
#include "exec/runner.h"
#include "exec/stage.h"
#include "exec/stage_graph.h"
#include "exec/tensor_copier.h"

namespace ortlane {

/// The runner of one stage: on the host, or on either kind of device, whose resources other runners
/// may share.
std::unique_ptr<Runner> host_executor(std::shared_ptr<Stage> stage,
                                      std::shared_ptr<MemoryBudget> budget, const Options& options);
std::unique_ptr<Runner> device_executor(std::shared_ptr<Stage> stage,
                                        std::shared_ptr<DeviceContext> context,
                                        const Options& options);
std::unique_ptr<Runner> provider_executor(std::shared_ptr<Stage> stage,
                                          std::shared_ptr<ProviderContext> context,
                                          const Options& options);

/// Runs `attempt` with a permit of the semaphore. Memory that is merely cached, or busy with other
/// requests, is no reason to fail, so a request that runs out tries again alone, after `runner` has
/// been trimmed. `attempt` must allocate before it writes to the caller's buffers.
template <class Attempt>
auto run_within_budget(Runner& runner, FairSemaphore& semaphore, std::size_t capacity_bytes,
                       const WaitLimit& wait_limit, const Attempt& attempt) {
  const auto give_up_if_hopeless = [&](const AllocationError& failure) {
    if (failure.bytes() <= capacity_bytes) return;
    runner.trim({});
    throw failure;
  };
  try {
    const FairSemaphore::Permit permit(semaphore, 1, wait_limit);
    return attempt();
  } catch (const AllocationError& failure) {
    give_up_if_hopeless(failure);
  }
  const FairSemaphore::Permit alone(semaphore, semaphore.capacity(), wait_limit.once_started());
  try {
    runner.trim({});
    return attempt();
  } catch (const AllocationError& failure) {
    give_up_if_hopeless(failure);
  }
  try {
    runner.trim({.plans = true});
    return attempt();
  } catch (const AllocationError&) {
    runner.trim({});
    throw;
  }
}

/// For memory that a request needs before it reaches `runner`: if `allocate` runs out, it is tried
/// again after the runner has given back its idle memory, and then its plans.
template <class Allocate>
auto trimming_for_room(Runner& runner, const Allocate& allocate) {
  for (const bool drops_plans : {false, true}) {
    try {
      return allocate();
    } catch (const AllocationError&) {
      runner.trim({.plans = drops_plans});
    }
  }
  return allocate();
}

/// Cuts a stage graph into segments: consecutive stages on one device, which are either all in one
/// CUDA graph or all run eagerly. The result has a stage for each segment, and the same ports.
StageGraph join_segments(const StageGraph& stage_graph);

/// What runs one segment, and the copier of its device.
struct Segment {
  std::unique_ptr<Runner> runner;
  TensorCopier copier;
};

/// Passes each request from one segment to the next, on the caller's thread. Values stay on a
/// device between its segments, and change devices by way of the host. Callers' tensors are on
/// `copier`'s device.
std::unique_ptr<Runner> segmented_runner(const StageGraph& stage_graph,
                                         std::vector<Segment> segments, TensorCopier copier);

}  // namespace ortlane
