#include "tune/trial.h"

#include <algorithm>
#include <cmath>
#include <ctime>
#include <deque>

#include "core/benchmark.h"
#include "core/compare.h"
#include "core/dtypes.h"
#include "core/text.h"
#include "device/cuda/cuda_device.h"
#include "kernels/preprocess.h"
#include "runtime/baselines.h"

namespace ortlane::tune {
namespace {

constexpr int kGeneratedSamples = 3;
constexpr BenchSchedule kTrialSchedule{
    .warm_up_rounds = 1,
    .warm_up_round_time = Seconds(0.015),
    .rounds = 15,
    .round_time = Seconds(0.015),
    .min_rounds = 7,
    .time_limit = Seconds(2),
};

/// A short list of integers is likely to hold sizes, axes or a rate, which must not be varied.
bool is_data(const TensorView& tensor) {
  return tensor.dtype() != DType::string && (tensor.shape().size() > 1 || tensor.size() > 8);
}

Value own_copy(const Input& input) {
  if (input.kind() != Value::Kind::tensor) return input.value();
  const TensorView& tensor = input.tensor();
  return tensor.location().on_host() ? Tensor::copy_of(tensor)
                                     : random_tensor(tensor.dtype(), tensor.shape(), 0);
}

/// How the results differ from plain ONNX Runtime's, or nothing.
std::string difference(const Outputs& results, const Sample& sample, const Model& model) {
  const auto tolerance = Tolerance::for_precision(model.report().precision);
  for (const auto& [name, wanted] : sample.expected) {
    if (tolerance.accepts(results.value(name), wanted)) continue;
    return format("Output {} differs from plain ONNX Runtime's, by {:.2g}.", quote(name),
                  relative_error(results.value(name), wanted));
  }
  return {};
}

/// Checks with `callers` calls in flight, so that lanes and batches are used as they were when
/// timed.
void check_answers(const Model& model, const Trial& trial, int callers) {
  const auto sample_of = [&](std::size_t call) -> const Sample& {
    return trial.samples[call % trial.samples.size()];
  };
  std::vector<Future> futures;
  while (futures.size() < std::max<std::size_t>(callers, trial.samples.size())) {
    futures.push_back(model.submit(sample_of(futures.size()).inputs));
    if (callers == 1) futures.back().get();
  }
  for (std::size_t call = 0; call < futures.size(); ++call) {
    const std::string how = difference(futures[call].get(), sample_of(call), model);
    if (!how.empty()) throw Error(ErrorCode::unsupported, how);
  }
}

/// Adds plain ONNX Runtime's outputs. An error on the first sample, the user's, fails the trial. A
/// generated sample is dropped if the model refuses it, or if rounding flips a result such as an
/// ArgMax.
std::vector<Sample> with_expected_outputs(const Model& model, const ModelSource& source,
                                          const Trial& trial) {
  Options stock = trial.options;
  if (model.report().provider == "cuda") {
    stock.provider_options.try_emplace("cudnn_conv_algo_search", "HEURISTIC");
  }
  Device* device = cuda::device_at(model.device());
  Signature published;
  const RunFunction plain = plain_baseline(source, stock, device, &published);
  std::vector<Sample> kept;
  for (Sample sample : trial.samples) {
    try {
      sample.expected = plain(baseline_inputs(published, trial.options, sample.inputs));
      const std::string how = difference(model.run(sample.inputs), sample, model);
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

/// Rejects a candidate that loses a CUDA graph or changes nothing, which its timing might not show.
void check_side_effects(const Report& best, const Report& candidate, const Trial& trial) {
  if (candidate.stats.captures_failed > best.stats.captures_failed &&
      candidate.fallbacks.size() > best.fallbacks.size()) {
    fail(ErrorCode::unsupported, "It costs a graph: {}.", candidate.fallbacks.back().reason);
  }
  const auto rewrites = [](const Settings& settings) {
    return std::ranges::count(settings, "rewrites", &Settings::value_type::first);
  };
  if (rewrites(*trial.candidate) > rewrites(trial.best) &&
      places_rewritten(candidate) == places_rewritten(best)) {
    fail(ErrorCode::unsupported, "No rewrite applies to the model.");
  }
}

/// ONNX Runtime's threads spin after a run, on the cores that the next model needs.
void wait_until_idle(int /*round*/) {
  constexpr std::chrono::milliseconds kPause(5);
  constexpr std::clock_t kIdleTicks = CLOCKS_PER_SEC / 1000;
  for (int pauses = 0; pauses < 20; ++pauses) {
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(kPause);
    if (std::clock() - before < kIdleTicks) return;
  }
}

/// Keeps `depth` calls in flight. Calls end in batches, so it times groups of `depth` calls.
void time_call_groups(const Model& model, const Inputs& inputs, int depth, ThreadSamples& samples) {
  std::deque<Future> in_flight;
  for (int call = 1; call < depth; ++call) in_flight.push_back(model.submit(inputs));
  const auto run_group = [&] {
    if (depth == 1) return static_cast<void>(model.run(inputs));
    for (int call = 0; call < depth; ++call) {
      in_flight.push_back(model.submit(inputs));
      in_flight.front().get();
      in_flight.pop_front();
    }
  };
  run_group();  // Wakes the model's threads.
  samples.restart();
  do {
    const auto began = Clock::now();
    run_group();
    samples.add(began);
  } while (samples.time_left());
  for (const Future& future : in_flight) future.get();
}

/// For each model, the seconds of a call in each round, as the geometric mean over `depths`.
std::vector<std::vector<double>> time_models(const std::vector<Model>& models, const Inputs& inputs,
                                             const std::vector<int>& depths) {
  std::vector<BenchCase> cases;
  for (const int depth : depths) {
    for (const Model& model : models) {
      const auto drive = std::bind_front(time_call_groups, model, std::cref(inputs), depth);
      cases.push_back(
          {.drive = drive, .before_round = model.device().on_host() ? wait_until_idle : nullptr});
    }
  }
  const auto results = benchmark_interleaved(cases, kTrialSchedule);
  const std::size_t rounds = results.front().round_seconds.size();
  std::vector seconds(models.size(), std::vector(rounds, 1.0));
  for (std::size_t index = 0; index < results.size(); ++index) {
    for (std::size_t round = 0; round < rounds; ++round) {
      const double call = results[index].round_seconds[round] / depths[index / models.size()];
      seconds[index % models.size()][round] *=
          std::pow(call, 1 / static_cast<double>(depths.size()));
    }
  }
  return seconds;
}

}  // namespace

std::vector<Sample> samples_like(const Inputs& example) {
  std::vector<Sample> samples(1 + kGeneratedSamples);
  std::uint64_t seed = 1000;  // Far from the seeds of generated examples.
  for (const Input& input : example) samples[0].inputs.emplace_back(input.name(), own_copy(input));
  for (std::size_t index = 1; index < samples.size(); ++index) {
    for (Input& input : samples[index].inputs = samples[0].inputs) {
      if (input.kind() != Value::Kind::tensor) continue;
      const TensorView like = input.tensor();
      // One sample keeps the example's integers, in case the model accepts no others.
      if (!holds_floats(like.dtype()) && (index == 1 || !is_data(like))) continue;
      input = {input.name(), generate_input(input.name(), like.dtype(), like.shape(), ++seed)};
    }
  }
  return samples;
}

TrialOutcome run_tuning_trial(const Trial& trial, const LoadModel& load) {
  const auto source = ModelSource::from_file(trial.model, trial.options.base_dir);
  const Inputs& example = trial.samples.front().inputs;
  std::vector<Model> models{load(source, trial.options, trial.best)};
  models.front().warm_up(example);
  TrialOutcome outcome;
  if (trial.candidate) {
    models.push_back(load(source, trial.options, *trial.candidate));
    models.back().warm_up(example);
    check_side_effects(models.front().report(), models.back().report(), trial);
    check_answers(models.back(), trial, 1);
  } else {
    outcome.samples = with_expected_outputs(models.front(), source, trial);
  }
  const auto seconds = time_models(models, example, trial.callers);
  outcome.best_seconds = seconds.front();
  if (!trial.candidate) return outcome;
  outcome.candidate_seconds = seconds.back();
  check_answers(models.back(), trial, trial.callers.back());
  return outcome;
}

}  // namespace ortlane::tune
