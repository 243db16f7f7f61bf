#pragma once

#include <optional>

#include "core/tuning_report.h"
#include "ortlane/options.h"

namespace ortlane::tune {

using Settings = TunedSettings;

/// The settings of both. Where both set the same thing, `more` wins.
Settings merged(Settings base, const Settings& more);

/// A model's options once it is tuned.
struct TunedOptions {
  Options general;
  /// For a second session, which serves only the shapes that fit its fixed dimensions. The
  /// provider's options and the rewrites were timed on those shapes, so they apply to it alone.
  std::optional<Options> fixed{};
};

TunedOptions with_settings(const Options& options, const Settings& settings);

/// Resets the options that concern how a program uses a model and not its speed, such as `trace`.
Options without_usage_options(Options options);

}  // namespace ortlane::tune
