#include "tools/limit.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/dtypes.h"
#include "core/errors.h"
#include "core/shapes.h"
#include "core/text.h"
#include "tools/device_caller.h"

namespace ortlane {
namespace {

// No call this long is mostly fixed costs, and a larger one might not fit.
constexpr double kLongCallUs = 50'000;
// The share of time or work from which something counts as the limit.
constexpr double kLargeShare = 1.0 / 3;

double share(std::uint64_t part, std::uint64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

/// How many times as long as `first` the second call takes.
double time_ratio(const std::function<void()>& first, const std::function<void()>& second,
                  Seconds time) {
  const std::array<Sample, 1> nothing{};
  const auto call_case = [&](const std::function<void()>& call) {
    const auto run = [&call](const Inputs&) {
      call();
      return Outputs();
    };
    return CallCase{{}, run, nothing};
  };
  const auto timings = benchmark_calls({call_case(first), call_case(second)}, {1, time});
  return timings[1].median_us / timings[0].median_us;
}

double measure_copy_share(const Model& model, Device& device, const Inputs& example, Seconds time) {
  const DeviceCaller caller(device);
  const Inputs uploaded = caller.upload(example);
  caller.finish();
  const auto resident = [&] {
    const Outputs held = caller.run(model, uploaded);
    caller.finish();
  };
  return 1 - time_ratio([&] { model.run(example); }, resident, time);
}

double measure_slowdown(const Model& model, const BatchShapes& layout, const Inputs& example,
                        std::int64_t rows, Seconds time) {
  const auto warmed = [&](std::int64_t count) {
    Inputs inputs = example;
    for (Input& input : inputs) {
      if (const auto axis = layout.axis_of(input.name())) {
        input = {input.name(), take_rows(input.value().tensor(), *axis, 0, count)};
      }
    }
    model.warm_up(inputs);
    return inputs;
  };
  const Inputs few = warmed(rows);
  const Inputs many = warmed(rows * kMoreRows);
  return time_ratio([&] { model.run(few); }, [&] { model.run(many); }, time);
}

bool has_rows_to_repeat(const BatchShapes& layout, const Inputs& example) {
  bool any = false;
  for (const Input& input : example) {
    const auto axis = layout.axis_of(input.name());
    if (!axis) continue;
    const TensorView& tensor = input.tensor();
    if (*axis >= tensor.shape().size() || tensor.size() == 0 || is_packed(tensor.dtype())) {
      return false;
    }
    any = true;
  }
  return any;
}

std::string percent(double part) { return format("{:.0f}%", 100 * part); }

std::string eager_limit(const Evidence& evidence, const Options& options) {
  const char* remedy =
      options.graphs == Graphs::automatic
          ? "\"ortlane inspect\" says what to change, and --pad helps where shapes vary"
          : "--graphs auto would help";
  return format(
      "Launching kernels one by one limits this model: {} of its runs had no graph{}; {}.",
      percent(evidence.eager_share),
      evidence.fallback.empty() ? "" : " (" + evidence.fallback + ")", remedy);
}

std::string_view remedy_for_fixed_cost(const Evidence& evidence, const Options& options) {
  if (options.max_batch == 0) return "--max-batch, which merges concurrent calls, would help";
  return evidence.batch_rows > (1 - kLargeShare) * static_cast<double>(options.max_batch)
             ? "a larger --max-batch would help"
             : "more --callers or a larger --batch would fill its batches";
}

std::string_view remedy_for_arithmetic(const Evidence& evidence, const Options& options) {
  if (!evidence.on_gpu) return "a GPU, with --device cuda, would help";
  if (evidence.has_float32_outputs && options.precision != Precision::fp16) {
    return "--precision fp16 may help, at a cost that \"ortlane check\" shows";
  }
  return options.provider == "tensorrt"
             ? "a higher --builder-level may find faster kernels"
             : "\"ortlane tune\" or --provider tensorrt may find faster kernels";
}

}  // namespace

Evidence gather_evidence(const Bench& bench, const BatchShapes& layout, const Inputs& example,
                         const BenchResult& timing, const Stats& before, Seconds time) {
  const Model& model = bench.model();
  const Report report = model.report();
  const auto since = [&](std::uint64_t Stats::* count) {
    return report.stats.*count - before.*count;
  };
  const std::uint64_t own_rows = since(&Stats::batched_rows);
  const std::uint64_t padding_rows = since(&Stats::padding_rows);
  Evidence found{
      .on_gpu = bench.device() != nullptr,
      .has_float32_outputs = std::ranges::count(model.outputs(), DType::float32, &Port::dtype) > 0,
      .call_us = timing.median_us,
      .is_long = timing.median_us > kLongCallUs * timing.callers,
      .eager_share = share(since(&Stats::eager_runs), since(&Stats::batches)),
      .fallback = report.fallbacks.empty() ? "" : report.fallbacks.front().reason,
      .padding_share = share(padding_rows, own_rows + padding_rows),
      .batch_rows = share(own_rows, since(&Stats::batches))};
  // A model may refuse a variation, which then is no evidence.
  if (found.on_gpu) {
    ignore_errors(
        [&] { found.copy_share = measure_copy_share(model, *bench.device(), example, time); });
  }
  if (found.is_long || !has_rows_to_repeat(layout, example)) {
    return found;
  }
  std::int64_t rows = layout.rows_in(example);
  if (const std::int64_t most = report.batching.max_batch; most > 0) {
    // A call above max_batch would be several runs.
    rows = std::max<std::int64_t>(
        std::min<std::int64_t>(std::llround(found.batch_rows), most / kMoreRows), 1);
  }
  ignore_errors([&] { found.slowdown = measure_slowdown(model, layout, example, rows, time); });
  return found;
}

std::string name_the_limit(const Evidence& evidence, const Options& options) {
  const double delay_us = std::chrono::duration<double, std::micro>(options.max_delay).count();
  const bool batches_fill = evidence.batch_rows >= static_cast<double>(options.max_batch) * 0.9;
  if (delay_us > kLargeShare * evidence.call_us && !batches_fill) {
    return format(
        "Waiting for rows limits this model: its batches have {:.1f} of {} when they start, so a "
        "shorter --max-delay would help.",
        evidence.batch_rows, options.max_batch);
  }
  if (evidence.copy_share > kLargeShare) {
    return format(
        "Copies to and from the GPU limit this model: they take {} of a call, so --preprocess for "
        "smaller inputs, or tensors that stay on the GPU, would help.",
        percent(*evidence.copy_share));
  }
  // Half of a call's time is then the same for any number of rows.
  const bool mostly_fixed = evidence.slowdown && *evidence.slowdown < (1 + kMoreRows) / 2.0;
  const bool grows = evidence.slowdown && !mostly_fixed;
  if (evidence.on_gpu && evidence.eager_share > kLargeShare && !grows && !evidence.is_long) {
    return eager_limit(evidence, options);
  }
  if (mostly_fixed) {
    return format(
        "The fixed cost of a run limits this model: {} times the rows take only {:.1f} times as "
        "long, so {}.",
        kMoreRows, *evidence.slowdown, remedy_for_fixed_cost(evidence, options));
  }
  if (evidence.padding_share > kLargeShare) {
    return format(
        "Padding limits this model: it is {} of the rows that run, so --buckets nearer to {:.0f} "
        "rows would help.",
        percent(evidence.padding_share), evidence.batch_rows);
  }
  if (grows) {
    return format(
        "Arithmetic limits this model: {} times the rows take {:.1f} times as long, so {}.",
        kMoreRows, *evidence.slowdown, remedy_for_arithmetic(evidence, options));
  }
  if (evidence.is_long) {
    return format(
        "Arithmetic limits this model: a call takes {:.0f} ms, far more than the fixed cost of a "
        "run, so {}.",
        evidence.call_us / 1000, remedy_for_arithmetic(evidence, options));
  }
  return format(
      "The run itself limits this model: a call takes {:.0f} µs, and no other number of rows was "
      "timed; {}.",
      evidence.call_us, remedy_for_arithmetic(evidence, options));
}

}  // namespace ortlane
