#include <algorithm>
#include <nlohmann/json.hpp>

#include "bench_output.h"
#include "commands.h"
#include "console.h"
#include "core/text.h"
#include "input_files.h"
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
  if (!options.postprocess.empty()) {
    throw UsageError(
        "bench compares each answer with plain ONNX Runtime's, so it cannot follow --postprocess. "
        "Leave that out.");
  }
  if (options.max_batch == 0) options.batch_axis.clear();  // Only --batch uses it then.
  return load_with_flags(arguments.models, options);
}

Inputs read_given(const BenchArguments& arguments, const Model& model,
                  std::vector<std::string>& notes) {
  for (const auto& argument : arguments.inputs) {
    if (!arguments.plot) break;
    OutputFile{"--plot", *arguments.plot}.refuse_to_overwrite(
        parse_input_file(model, argument).path, "an input");
  }
  return read_input_files(model, arguments.inputs, notes);
}

std::vector<Rotation> cases(const BenchArguments& arguments, const Examples& examples) {
  if (arguments.batches.empty()) return {examples.shapes()};
  std::vector<Rotation> all;
  for (const std::int64_t rows : arguments.batches) {
    for (Shapes& shapes : all.emplace_back(examples.shapes())) {
      shapes = examples.layout().with_rows(shapes, rows);
    }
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

/// Names the inputs of which the user has left a size open.
void note_guesses(const BenchArguments& arguments, const InputSpec& spec, const Model& model,
                  const BatchShapes& layout, const Shapes& chosen, BenchOutcome& found) {
  std::vector<std::string> guessed;
  for (const Port& port : model.inputs()) {
    const bool stated = (!spec.shapes.empty() && spec.shapes.front().contains(port.name)) ||
                        std::ranges::count(spec.given, port.name, &Input::name) > 0;
    if (stated || !port.shape || !chosen.contains(port.name)) continue;
    for (std::size_t axis = 0; axis < port.shape->size(); ++axis) {
      const bool set_by_batch = !arguments.batches.empty() && layout.axis_of(port.name) == axis;
      if ((*port.shape)[axis].size >= 0 || set_by_batch) continue;
      guessed.push_back(format("{} {}", quote(port.name), describe(chosen.at(port.name))));
      break;
    }
  }
  if (guessed.empty()) return;
  found.note(format("These shapes are guessed: {}. Set them with --shape or -i.", join(guessed)));
}

/// `bench` is a copy, since an expert may fix its dimensions to this case's.
void measure(const BenchArguments& arguments, Bench bench, const Rotation& rotation,
             Examples& examples, bool is_last, BenchOutcome& found) {
  const BatchShapes& layout = examples.layout();
  const auto samples = examples.next_samples(rotation, samples_for_each(rotation));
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
  for (const auto& model : arguments.models) {
    OutputFile{"--plot", *arguments.plot}.refuse_to_overwrite_model(model, arguments.options);
  }
  return std::make_unique<platform::AtomicFile>(*arguments.plot);
}

}  // namespace

int bench_command(const BenchArguments& arguments) {
  const auto plot = open_plot(arguments);
  const Bench bench(arguments.models, load(arguments), arguments.options);
  BenchOutcome found;
  const InputSpec spec{.shapes = arguments.shapes,
                       .given = read_given(arguments, bench.model(), found.notes),
                       .max_integer = arguments.max_integer,
                       .varies_rows = false};
  const Baseline baseline = bench.baseline();
  Examples examples(bench.model(), arguments.options, baseline, spec);
  const auto all = cases(arguments, examples);
  note_guesses(arguments, spec, bench.model(), examples.layout(), all.front().front(), found);
  for (const Rotation& rotation : all)
    measure(arguments, bench, rotation, examples, &rotation == &all.back(), found);
  const bool wrong = std::ranges::any_of(found.all_results, &CaseResults::wrong);
  const std::string limit =
      wrong ? "Some answers are wrong, so the speed means nothing: \"ortlane check\" with the same "
              "options shows which path differs."
            : describe_bottleneck(found.data, arguments.options);
  if (plot) {
    std::vector<std::string> names;
    for (const auto& model : arguments.models) names.push_back(to_utf8(model.filename()));
    plot->write(plot_as_svg(
        found.all_results,
        format("{} on {} ({})", join(names), found.report.device, found.report.device_name)));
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
