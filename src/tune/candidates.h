#pragma once

#include <optional>
#include <vector>

#include "core/request.h"
#include "core/tuning_report.h"
#include "ir/graph.h"
#include "ortlane/options.h"
#include "ortlane/report.h"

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

/// A change that may make a model faster.
struct Candidate {
  Settings settings;
  /// How many calls are in flight while it is timed. Each number gets an equal share of the time.
  std::vector<int> callers;
};

/// What is to be tuned.
struct Subject {
  const Options& options;  ///< As the user gave them.
  const Report& report;
  const ir::Graph* graph;  ///< Null if it cannot be read.
  const Signature& signature;
  const Inputs& example;
  int cores;
};

/// One caller, or under `max_batch` as many as leave batches nearly empty, half full and full.
std::vector<int> usual_callers(const Options& options);

/// Those that can matter to the subject and touch nothing that its user has set, the most
/// promising first.
std::vector<Candidate> list_candidates(const Subject& subject);

}  // namespace ortlane::tune
