#include <algorithm>
#include <nlohmann/json.hpp>

#include "bench_output.h"
#include "commands.h"
#include "console.h"
#include "core/text.h"
#include "io/tensor_file.h"
#include "loading.h"
#include "overwriting.h"
#include "platform/output_files.h"
#include "tools/bench.h"
#include "tools/bottleneck.h"
#include "tools/examples.h"

namespace ortlane {
namespace {

/// The shapes that the calls of one case rotate through.
using Rotation = std::vector<Shapes>;

Model load(const BenchArguments& arguments) {
  Options options = arguments.options;
  if (!options.state.empty()) {
    throw UsageError(
        "bench times single calls, so it cannot follow --state. Leave that out, and the state is "
        "fed as any other input.");
  }
  if (options.max_batch == 0) options.batch_axis.clear();  // Only --batch uses it then.
  return load_with_flags({arguments.model}, options);
}

std::vector<Rotation> cases(const BenchArguments& arguments, const BatchShapes& layout) {
  const Rotation given = arguments.shapes.empty() ? Rotation(1) : arguments.shapes;
  std::vector<std::int64_t> batches = arguments.batches;
  if (batches.empty()) {
    if (arguments.options.max_batch == 0 || !arguments.shapes.empty()) return {given};
    batches = {1};
  }
  std::vector<Rotation> all;
  for (const std::int64_t rows : batches) {
    for (Shapes& shapes : all.emplace_back(given)) shapes = layout.with_rows(shapes, rows);
  }
  return all;
}

double mean_rows(const std::vector<Sample>& samples, const BatchShapes& layout) {
  std::int64_t rows = 0;
  for (const Sample& sample : samples) rows += layout.rows_in(sample.inputs);
  return static_cast<double>(rows) / static_cast<double>(samples.size());
}

/// What the cases have shown so far.
struct BenchOutcome {
  std::vector<CaseResults> all_results;
  std::vector<std::string> notes;
  Report report;
  BottleneckData data;  ///< Measured for the last case only.

  void note(const std::string& text) {
    if (std::ranges::count(notes, text) == 0) notes.push_back(text);
  }
};

/// `bench` is a copy, since an expert may fix its dimensions to this case's.
void measure(const BenchArguments& arguments, Bench bench, const Rotation& rotation,
             const BatchShapes& layout, bool is_last, BenchOutcome& found) {
  const auto samples = bench.samples(rotation, arguments.max_integer);
  const auto for_baselines = bench.for_baselines(samples);
  const bool expert_applies = rotation.size() == 1 && std::ranges::count(arguments.callers, 1) > 0;
  const auto expert = expert_applies ? bench.expert(for_baselines) : std::nullopt;
  // Otherwise plans would be made and compiled while they are timed.
  for (const Sample& sample : std::span(samples).first(rotation.size()))
    bench.model().warm_up(sample.inputs);
  const Seconds time(arguments.seconds);
  Stats before;
  for (const int callers : arguments.callers) {
    before = bench.model().stats();
    std::vector<CallCase> cases{bench.plain(for_baselines)};
    if (expert && callers == 1) cases.push_back(*expert);
    cases.push_back(bench.ours(samples));
    const CaseResults results{mean_rows(samples, layout), benchmark_calls(cases, {callers, time})};
    if (!arguments.json)
      print((found.all_results.empty() ? table_heading() : "") + table_lines(results));
    if (!results.checked())
      found.note("Plain ONNX Runtime's own answers vary, so none were checked.");
    if (results.wrong() && !arguments.options.pad.empty()) {
      found.note(
          "The rivals run without padding. --pad keeps the answers only of a model that masks it.");
    }
    found.all_results.push_back(results);
  }
  for (const auto& note : bench.notes()) found.note(note);
  found.report = bench.model().report();
  if (!is_last) return;
  found.data = measure_bottleneck(bench, layout, samples.front().inputs,
                                  found.all_results.back().timings.back(), before, time / 4);
}

/// Call this before the timing, so that a bad path is reported at once.
std::unique_ptr<platform::AtomicFile> open_plot(const BenchArguments& arguments) {
  if (!arguments.plot) return nullptr;
  if (io::extension_of(*arguments.plot) != ".svg") {
    throw UsageError(
        format("--plot must name a .svg file, not {}.", quote(arguments.plot->string())));
  }
  OutputFile{"--plot", *arguments.plot}.refuse_to_overwrite_model(arguments.model,
                                                                  arguments.options);
  return std::make_unique<platform::AtomicFile>(*arguments.plot);
}

}  // namespace

int bench_command(const BenchArguments& arguments) {
  const auto plot = open_plot(arguments);
  const Bench bench(load(arguments), arguments.model, arguments.options);
  const BatchShapes layout(bench.model(), arguments.options.batch_axis);
  BenchOutcome found;
  const auto all = cases(arguments, layout);
  for (const Rotation& rotation : all)
    measure(arguments, bench, rotation, layout, &rotation == &all.back(), found);
  const bool wrong = std::ranges::any_of(found.all_results, &CaseResults::wrong);
  const std::string limit =
      wrong ? "Some answers are wrong, so the speed means nothing: \"ortlane check\" with the same "
              "options shows which path differs."
            : describe_bottleneck(found.data, arguments.options);
  if (plot) {
    plot->write(
        plot_as_svg(found.all_results, format("{} on {} ({})", to_utf8(arguments.model.filename()),
                                              found.report.device, found.report.device_name)));
    plot->commit();
  }

  if (arguments.json) {
    print_json({{"version", 1},
                {"timings", table_as_json(found.all_results)},
                {"limit", limit},
                {"notes", found.notes},
                {"report", Json::parse(found.report.json())}});
  } else {
    print("\n" + found.report.text());
    for (const auto& note : found.notes) print_note(note);
    print(format("\n{}\n", printable(limit)));
  }
  return wrong ? kExitFailed : kExitDone;
}

}  // namespace ortlane
