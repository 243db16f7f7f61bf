#pragma once

#include <string_view>
#include <tuple>

#include "ortlane/options.h"

namespace ortlane {

/// Who follows an option when models are chained.
enum class OptionScope {
  load,      ///< The models. A pipeline refuses it.
  model,     ///< The models. A pipeline accepts it too.
  both,      ///< The models and the pipeline.
  schedule,  ///< The pipeline, which schedules its models' calls.
  pipeline,  ///< The pipeline. A model refuses it.
};

template <class T>
struct OptionField {
  constexpr OptionField(std::string_view option, T Options::* field, OptionScope follower)
      : name(option), member(field), scope(follower) {}

  /// Whether `options` has another value than the default.
  bool is_set(const Options& options) const {
    if constexpr (requires { typename T::mapped_type; }) {
      return !(options.*member).empty();
    } else {
      return options.*member != Options().*member;
    }
  }

  std::string_view name;
  T Options::* member;
  OptionScope scope;
};

/// Every field of `Options` but `progress`, which is a function.
inline constexpr std::tuple kOptionFields{
    // BEGIN generated fields: edit schema/, then run `make generate`.
    OptionField{"device", &Options::device, OptionScope::load},
    OptionField{"provider", &Options::provider, OptionScope::load},
    OptionField{"provider_library", &Options::provider_library, OptionScope::load},
    OptionField{"provider_options", &Options::provider_options, OptionScope::load},
    OptionField{"precision", &Options::precision, OptionScope::load},
    OptionField{"graphs", &Options::graphs, OptionScope::both},
    OptionField{"builder_level", &Options::builder_level, OptionScope::load},
    OptionField{"ranges", &Options::ranges, OptionScope::load},
    OptionField{"lanes", &Options::lanes, OptionScope::both},
    OptionField{"threads", &Options::threads, OptionScope::load},
    OptionField{"memory_limit", &Options::memory_limit, OptionScope::both},
    OptionField{"max_queue", &Options::max_queue, OptionScope::schedule},
    OptionField{"when_full", &Options::when_full, OptionScope::schedule},
    OptionField{"max_batch", &Options::max_batch, OptionScope::schedule},
    OptionField{"max_delay", &Options::max_delay, OptionScope::schedule},
    OptionField{"buckets", &Options::buckets, OptionScope::schedule},
    OptionField{"batch_axis", &Options::batch_axis, OptionScope::schedule},
    OptionField{"assume_independent_rows", &Options::assume_independent_rows,
                OptionScope::schedule},
    OptionField{"pad", &Options::pad, OptionScope::schedule},
    OptionField{"pad_values", &Options::pad_values, OptionScope::schedule},
    OptionField{"assume_exact_padding", &Options::assume_exact_padding, OptionScope::schedule},
    OptionField{"preprocess", &Options::preprocess, OptionScope::load},
    OptionField{"state", &Options::state, OptionScope::schedule},
    OptionField{"constants", &Options::constants, OptionScope::load},
    OptionField{"wires", &Options::wires, OptionScope::pipeline},
    OptionField{"base_dir", &Options::base_dir, OptionScope::load},
    OptionField{"map_weights", &Options::map_weights, OptionScope::load},
    OptionField{"direct_storage", &Options::direct_storage, OptionScope::load},
    OptionField{"cache_dir", &Options::cache_dir, OptionScope::load},
    OptionField{"cache_limit", &Options::cache_limit, OptionScope::load},
    OptionField{"dimensions", &Options::dimensions, OptionScope::load},
    OptionField{"optimization", &Options::optimization, OptionScope::load},
    OptionField{"rewrites", &Options::rewrites, OptionScope::load},
    OptionField{"use_tuning", &Options::use_tuning, OptionScope::model},
    OptionField{"custom_ops", &Options::custom_ops, OptionScope::load},
    OptionField{"session_config", &Options::session_config, OptionScope::load},
    OptionField{"verify", &Options::verify, OptionScope::model},
    OptionField{"trace", &Options::trace, OptionScope::schedule},
    OptionField{"seed", &Options::seed, OptionScope::load},
    // END generated fields
};

/// Calls `visit` with each `OptionField`, in the order of the struct.
void for_each_option(const auto& visit) {
  std::apply([&](const auto&... fields) { (visit(fields), ...); }, kOptionFields);
}

}  // namespace ortlane
