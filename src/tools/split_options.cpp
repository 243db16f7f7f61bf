#include "tools/split_options.h"

#include <utility>

#include "runtime/provider_kind.h"

namespace ortlane {
namespace {

/// Exchanges the options that only the outermost model or pipeline can follow.
void swap_scheduling(Options& a, Options& b) {
  const auto exchange = [&](auto... fields) { (std::swap(a.*fields, b.*fields), ...); };
  exchange(&Options::max_queue, &Options::when_full, &Options::max_batch, &Options::max_delay,
           &Options::buckets, &Options::batch_axis, &Options::assume_independent_rows,
           &Options::pad, &Options::pad_values, &Options::assume_exact_padding, &Options::state,
           &Options::wires, &Options::trace);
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

Options as_published(Options options) {
  const Options usual;
  if (provider_kind(options) == ProviderKind::tensorrt) {
    options.provider = usual.provider;
    options.builder_level = usual.builder_level;
    options.ranges.clear();
    std::erase_if(options.provider_options,
                  [](const auto& entry) { return entry.first.starts_with("trt_"); });
  }
  if (options.precision == Precision::fp16) options.precision = usual.precision;
  options.rewrites = {{"all", false}};
  options.use_tuning = false;
  options.verify = 0;
  return options;
}

}  // namespace ortlane
