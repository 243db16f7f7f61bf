#include "tune/contest.h"

#include <algorithm>

#include "core/compare.h"
#include "core/text.h"
#include "device/cuda/cuda_device.h"
#include "kernels/preprocess.h"
#include "runtime/baselines.h"
#include "tune/samples.h"
#include "tune/stopwatch.h"

namespace ortlane::tune {
namespace {

/// How the results differ from plain ONNX Runtime's, or nothing.
std::string difference(const Outputs& results, const Sample& sample, const Model& model) {
  for (const auto& [name, wanted] : sample.answers) {
    const Value& got = results.value(name);
    const double error = relative_error(got, wanted);
    if (agree(got, wanted)) continue;
    if (error <= tolerance(DType::float16) && rounds_like_float16(model.report().precision))
      continue;
    return format("Output {} differs from plain ONNX Runtime's, by {:.2g}.", quote(name), error);
  }
  return {};
}

/// With calls in flight together, so that lanes and batches are checked as they were timed.
void check_answers(const Model& model, const Trial& trial, int callers) {
  const auto sample_of = [&](std::size_t call) -> const Sample& {
    return trial.samples[call % trial.samples.size()];
  };
  std::vector<Future> futures;
  while (futures.size() < std::max<std::size_t>(callers, trial.samples.size())) {
    futures.push_back(model.submit(inputs_of(sample_of(futures.size()))));
    if (callers == 1) futures.back().get();
  }
  for (std::size_t call = 0; call < futures.size(); ++call) {
    const std::string how = difference(futures[call].get(), sample_of(call), model);
    if (!how.empty()) throw Error(ErrorCode::unsupported, how);
  }
}

/// The first sample is the user's, and its failure is the trial's. Another is dropped if the model
/// refuses its generated values, or if they tip a close call, such as an ArgMax.
std::vector<Sample> with_answers(const Model& model, const ModelSource& source,
                                 const Trial& trial) {
  Options stock = trial.options;
  if (model.report().provider == "cuda") {
    stock.provider_options.try_emplace("cudnn_conv_algo_search", "HEURISTIC");
  }
  Device* device = model.device().on_host() ? nullptr : &cuda::open_device(model.device().index);
  Signature published;
  const RunFunction plain = plain_baseline(source, stock, device, &published);
  std::vector<Sample> kept;
  for (Sample sample : trial.samples) {
    try {
      const Inputs inputs = inputs_of(sample);
      const Outputs answers = plain(baseline_inputs(published, trial.options, inputs));
      sample.answers.assign(answers.begin(), answers.end());
      const std::string how = difference(model.run(inputs), sample, model);
      if (!how.empty()) {
        fail(ErrorCode::unsupported,
             "{} That is with its defaults, so no candidate could be checked. It may draw random "
             "numbers, or be changed by pad or precision: see \"ortlane check\".",
             how);
      }
      kept.push_back(std::move(sample));
    } catch (const Error&) {
      if (kept.empty()) throw;
    }
  }
  return kept;
}

int places_rewritten(const Report& report) {
  int all = 0;
  for (const auto& [name, places] : report.rewrites) all += places;
  return all;
}

/// A timing on one shape would not show these.
void check_side_effects(const Report& incumbent, const Report& challenger, const Trial& trial) {
  if (challenger.stats.captures_failed > incumbent.stats.captures_failed &&
      challenger.fallbacks.size() > incumbent.fallbacks.size()) {
    fail(ErrorCode::unsupported, "It costs a graph: {}.", challenger.fallbacks.back().reason);
  }
  const auto rewrites = [](const Settings& settings) {
    return std::ranges::count(settings, "rewrites", &Settings::value_type::first);
  };
  if (rewrites(*trial.challenger) > rewrites(trial.incumbent) &&
      places_rewritten(challenger) == places_rewritten(incumbent)) {
    fail(ErrorCode::unsupported, "No rewrite applies to the model.");
  }
}

}  // namespace

Outcome hold_contest(const Trial& trial, const LoadModel& load) {
  const auto source = ModelSource::from_file(trial.model, trial.options.base_dir);
  const Inputs example = inputs_of(trial.samples.front());
  std::vector<Model> models{load(source, trial.options, trial.incumbent)};
  models.front().warm_up(example);
  Outcome outcome;
  if (trial.challenger) {
    models.push_back(load(source, trial.options, *trial.challenger));
    models.back().warm_up(example);
    check_side_effects(models.front().report(), models.back().report(), trial);
    check_answers(models.back(), trial, 1);
  } else {
    outcome.samples = with_answers(models.front(), source, trial);
  }
  const auto seconds = time_in_turns(models, example, trial.callers);
  outcome.incumbent = seconds.front();
  if (!trial.challenger) return outcome;
  outcome.challenger = seconds.back();
  check_answers(models.back(), trial, trial.callers.back());
  return outcome;
}

}  // namespace ortlane::tune
