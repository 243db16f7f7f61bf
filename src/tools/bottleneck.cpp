#include "tools/bottleneck.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/dtypes.h"
#include "core/errors.h"
#include "core/shapes.h"
#include "core/text.h"
#include "tools/call_modes.h"

namespace ortlane {
namespace {

// A call this long is not dominated by fixed costs, and a larger batch might not fit in memory.
constexpr double kLongCallUs = 50'000;
// The share of time or work from which something counts as the bottleneck.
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

std::string describe_eager_bottleneck(const BottleneckData& data, const Options& options) {
  const char* advice =
      options.graphs == Graphs::automatic
          ? "\"ortlane inspect\" says what to change, and --pad helps where shapes vary"
          : "--graphs auto would help";
  return format(
      "Launching kernels one by one limits this model: {} of its runs had no graph{}; {}.",
      percent(data.eager_share), data.fallback.empty() ? "" : " (" + data.fallback + ")", advice);
}

std::string_view advice_for_fixed_cost(const BottleneckData& data, const Options& options) {
  if (options.max_batch == 0) return "--max-batch, which merges concurrent calls, would help";
  return data.batch_rows > (1 - kLargeShare) * static_cast<double>(options.max_batch)
             ? "a larger --max-batch would help"
             : "more --callers or a larger --batch would fill its batches";
}

std::string_view advice_for_arithmetic(const BottleneckData& data, const Options& options) {
  if (!data.on_gpu) return "a GPU, with --device cuda, would help";
  if (data.has_float32_outputs && options.precision != Precision::fp16) {
    return "--precision fp16 may help, at a cost that \"ortlane check\" shows";
  }
  return options.provider == "tensorrt"
             ? "a higher --builder-level may find faster kernels"
             : "\"ortlane tune\" or --provider tensorrt may find faster kernels";
}

}  // namespace

BottleneckData measure_bottleneck(const Bench& bench, const BatchShapes& layout,
                                  const Inputs& example, const BenchResult& timing,
                                  const Stats& before, Seconds time) {
  const Model& model = bench.model();
  const Report report = model.report();
  const auto since = [&](std::uint64_t Stats::* count) {
    return report.stats.*count - before.*count;
  };
  const std::uint64_t own_rows = since(&Stats::batched_rows);
  const std::uint64_t padding_rows = since(&Stats::padding_rows);
  BottleneckData found{
      .on_gpu = bench.device() != nullptr,
      .has_float32_outputs = std::ranges::count(model.outputs(), DType::float32, &Port::dtype) > 0,
      .call_us = timing.median_us,
      .is_long = timing.median_us > kLongCallUs * timing.callers,
      .eager_share = share(since(&Stats::eager_runs), since(&Stats::batches)),
      .fallback = report.fallbacks.empty() ? "" : report.fallbacks.front().reason,
      .padding_share = share(padding_rows, own_rows + padding_rows),
      .batch_rows = share(own_rows, since(&Stats::batches))};
  // If the model refuses a variation of the call, that measurement is left out.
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

std::string describe_bottleneck(const BottleneckData& data, const Options& options) {
  const double delay_us = std::chrono::duration<double, std::micro>(options.max_delay).count();
  const bool batches_fill = data.batch_rows >= static_cast<double>(options.max_batch) * 0.9;
  if (delay_us > kLargeShare * data.call_us && !batches_fill) {
    return format(
        "Waiting for rows limits this model: its batches have {:.1f} of {} when they start, so a "
        "shorter --max-delay would help.",
        data.batch_rows, options.max_batch);
  }
  if (data.copy_share > kLargeShare) {
    return format(
        "Copies to and from the GPU limit this model: they take {} of a call, so --preprocess for "
        "smaller inputs, or tensors that stay on the GPU, would help.",
        percent(*data.copy_share));
  }
  // Below this slowdown, over half of a call's time does not depend on the number of rows.
  const bool mostly_fixed = data.slowdown && *data.slowdown < (1 + kMoreRows) / 2.0;
  const bool grows = data.slowdown && !mostly_fixed;
  if (data.on_gpu && data.eager_share > kLargeShare && !grows && !data.is_long) {
    return describe_eager_bottleneck(data, options);
  }
  if (mostly_fixed) {
    return format(
        "The fixed cost of a run limits this model: {} times the rows take only {:.1f} times as "
        "long, so {}.",
        kMoreRows, *data.slowdown, advice_for_fixed_cost(data, options));
  }
  if (data.padding_share > kLargeShare) {
    return format(
        "Padding limits this model: it is {} of the rows that run, so --buckets nearer to {:.0f} "
        "rows would help.",
        percent(data.padding_share), data.batch_rows);
  }
  if (grows) {
    return format(
        "Arithmetic limits this model: {} times the rows take {:.1f} times as long, so {}.",
        kMoreRows, *data.slowdown, advice_for_arithmetic(data, options));
  }
  if (data.is_long) {
    return format(
        "Arithmetic limits this model: a call takes {:.0f} ms, far more than the fixed cost of a "
        "run, so {}.",
        data.call_us / 1000, advice_for_arithmetic(data, options));
  }
  return format(
      "The run itself limits this model: a call takes {:.0f} µs, and no other number of rows was "
      "timed; {}.",
      data.call_us, advice_for_arithmetic(data, options));
}

}  // namespace ortlane
