#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "schedule/route.h"
#include "schedule/state_ports.h"

namespace ortlane {

/// The route on which steps of different sequences share a batch. To the batcher, state is only
/// more rows of input: the addresses that kernels before and after the model read it from and write
/// it to. A step never writes what it reads, so running it twice, or half way, does no harm.
class BatchedStepRunner {
 public:
  /// `gathered` are the feeds that come from the sequences: the state, and inputs that they hold.
  BatchedStepRunner(const StageGraph& stage_graph, const DeviceContexts& contexts,
                    const BatchLayout& batch_layout, const StatePorts& ports,
                    std::vector<std::size_t> gathered, const Options& options);

  const RunnerStack& runner_stack() const { return *runner_stack_; }

  /// One sequence's part in a step. Every sequence of a step has the same shapes.
  struct Row {
    std::vector<const void*> read;  ///< For each gathered feed. Null gives zeros.
    std::vector<void*> written;     ///< For each link.
  };
  /// Adds the feeds for these rows to `request`, which then points into `inputs`.
  void address(const std::vector<Row>& rows, const std::vector<Shape>& shapes, Request& request,
               Inputs& inputs) const;

 private:
  std::vector<std::size_t> gathered_;
  std::size_t links_;
  std::unique_ptr<RunnerStack> runner_stack_;
};

}  // namespace ortlane
