#pragma once

// A trial compares one candidate with the best settings so far, in a process of its own.

#include <functional>
#include <optional>

#include "core/samples.h"
#include "ortlane/model.h"
#include "runtime/model_source.h"
#include "tune/candidates.h"

namespace ortlane::tune {

struct Trial {
  std::filesystem::path model;
  Options options;
  std::vector<Sample> samples;  ///< The first is timed, and the answers to all are checked.
  std::vector<int> callers{};   ///< The numbers of calls in flight to time.
  Settings best{};
  /// Absent in the first trial, which finds the expected outputs and times only the defaults.
  std::optional<Settings> candidate{};
};

struct TrialError {
  ErrorCode code = ErrorCode::runtime;
  std::string message;
  int ort_status = 0;
};

struct TrialOutcome {
  std::optional<TrialError> error{};
  /// From the first trial: the samples that the model accepts, with plain ONNX Runtime's outputs.
  std::vector<Sample> samples{};
  /// The time of a call in each round.
  std::vector<double> best_seconds{};
  std::vector<double> candidate_seconds{};
};

/// A copy of `example`, then samples of the same shapes with other values. Tensors on a device,
/// which no other process can read, get generated values.
std::vector<Sample> samples_like(const Inputs& example);

using LoadModel = std::function<Model(const ModelSource&, const Options&, const Settings&)>;

/// Throws the reason why the candidate, or in the first trial the defaults, cannot be used.
TrialOutcome run_tuning_trial(const Trial& trial, const LoadModel& load);

}  // namespace ortlane::tune
