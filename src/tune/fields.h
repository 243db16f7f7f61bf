#pragma once

// The public structs that tuning packs.

#include "ortlane/options.h"
#include "ortlane/report.h"
#include "tune/archive.h"

namespace ortlane::tune {

template <>
struct Fields<Preprocessor> {
  static auto of(auto& self) { return std::tie(self.name, self.settings); }
};

/// All but `progress`. A test compares their number with `option_list`'s.
template <>
struct Fields<Options> {
  static auto of(auto& self) {
    return std::tie(self.device, self.provider, self.provider_library, self.provider_options,
                    self.precision, self.graphs, self.builder_level, self.ranges, self.lanes,
                    self.threads, self.memory_limit, self.max_queue, self.when_full, self.max_batch,
                    self.max_delay, self.buckets, self.batch_axis, self.assume_independent_rows,
                    self.pad, self.pad_values, self.assume_exact_padding, self.preprocess,
                    self.state, self.constants, self.wires, self.base_dir, self.map_weights,
                    self.direct_storage, self.cache_dir, self.cache_limit, self.dimensions,
                    self.optimization, self.rewrites, self.use_tuning, self.custom_ops,
                    self.session_config, self.verify, self.trace, self.seed);
  }
};

template <>
struct Fields<Output> {
  static auto of(auto& self) { return std::tie(self.name, self.value); }
};

template <>
struct Fields<TuningTrial> {
  static auto of(auto& self) { return std::tie(self.settings, self.seconds, self.failure); }
};

template <>
struct Fields<TuningReport> {
  static auto of(auto& self) {
    return std::tie(self.inputs, self.settings, self.speedup, self.trials);
  }
};

}  // namespace ortlane::tune
