#pragma once

#include <span>
#include <vector>

#include "analysis/layout.h"
#include "exec/tensor_copier.h"
#include "sequence/sequence_manager.h"
#include "threads/worker_pool.h"

namespace ortlane {

/// The results of `request`, from those of each of its rows. An output without rows is the first
/// one's if the runs `differ_only_in_rows`, as in a batch, and otherwise gains a first axis.
std::vector<Value> stack_rows(const TensorCopier& copier, const Signature& signature,
                              const RowLayout& layout, const Request& request,
                              const std::vector<std::vector<Value>>& rows,
                              bool differ_only_in_rows);

/// As `SequenceManager::step_all`, for sequences that live in several replicas: `homes` has the
/// manager of each. The replicas step side by side. Rows go to and from them by way of the host,
/// and the call's device tensors are on the first one's device.
std::vector<Value> step_spread(const Request& call, std::span<StateTensors* const> states,
                               std::span<SequenceManager* const> homes, ForkJoinPool& pool);

}  // namespace ortlane
