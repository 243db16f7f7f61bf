#pragma once

#include <vector>

#include "core/request.h"
#include "ir/graph.h"
#include "ortlane/report.h"
#include "tune/settings.h"

namespace ortlane::tune {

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
