#pragma once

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

Options with_settings(Options options, const Settings& settings);

/// Resets the options that concern how a program uses a model and not its speed, such as `trace`.
Options without_usage_options(Options options);

/// Trials compile a model that has one plan. One with a plan for each bucket is timed uncompiled
/// with every candidate, since compiling all its plans could take many times the budget.
Options for_trials(Options options);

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
  int cores;
  bool is_compiled = false;  ///< Its plans will replace ONNX Runtime's kernels.
};

/// One caller, or under `max_batch` as many as leave batches nearly empty, half full and full.
std::vector<int> usual_callers(const Options& options);

/// Those that can matter to the subject and touch nothing that its user has set, the most
/// promising first.
std::vector<Candidate> list_candidates(const Subject& subject);

}  // namespace ortlane::tune
