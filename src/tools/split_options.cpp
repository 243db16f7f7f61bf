#include "tools/split_options.h"

#include <utility>

namespace ortlane {
namespace {

/// Exchanges the options that only the outermost model or pipeline can follow.
void swap_scheduling(Options& a, Options& b) {
  const auto exchange = [&](auto... fields) { (std::swap(a.*fields, b.*fields), ...); };
  exchange(&Options::max_queue, &Options::when_full, &Options::max_batch, &Options::max_delay,
           &Options::buckets, &Options::batch_axis, &Options::assume_independent_rows,
           &Options::pad, &Options::pad_values, &Options::state, &Options::wires, &Options::trace);
}

}  // namespace

Options pipeline_options(const Options& options) {
  Options kept{
      .graphs = options.graphs, .lanes = options.lanes, .memory_limit = options.memory_limit};
  Options rest = options;
  swap_scheduling(kept, rest);
  return kept;
}

Options loading_options(const Options& options) {
  Options kept = options;
  Options defaults;
  swap_scheduling(kept, defaults);
  kept.preprocess.clear();
  kept.constants.clear();
  return kept;
}

}  // namespace ortlane
