// CLI11 is slow to compile, so only this file includes it.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>
#include <span>

#include "commands.h"
#include "console.h"
#include "core/errors.h"
#include "core/text.h"
#include "flag_values.h"
#include "ortlane/runtime.h"
#include "platform/process.h"

namespace ortlane {
namespace {

/// Calls `take` with each value in turn. CLI11's own lists would swallow a model that follows the
/// flag, and split a value that is in square brackets.
CLI::Option* add_value(CLI::App& command, const std::string& flag, const std::string& placeholder,
                       const std::string& help,
                       const std::function<void(const std::string&)>& take) {
  return command.add_option_function(flag, take, help)->type_name(placeholder)->trigger_on_parse();
}

CLI::App& add_command(CLI::App& app, const char* name, const char* help) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.add_flag("--json", "Print the result, or the error, as JSON")->disable_flag_override();
  add_value(command, "--log", "LEVEL",
            "Log to standard error from debug, info, warning or error up", print_log_from);
  return command;
}

void add_model_options(CLI::App& command, Options& options) {
  for (const OptionInfo& option : option_list()) {
    add_value(command, flag_of(option.name),
              is_switch(option) ? "[BOOL]" : std::string(option.placeholder),
              format("{}{}", option.help, option.repeats ? " (repeatable)" : ""),
              [&](const std::string& text) { set_option(options, option.name, text); })
        ->group("MODEL OPTIONS");
  }
}

CLI::App& add_run(CLI::App& app, RunArguments& to) {
  auto& command = add_command(app, "run", "Run a model, or a chain of models, on tensor files");
  command.add_option("MODEL", to.models, "An .onnx or .ort file. Each feeds those after it")
      ->type_name("")
      ->required();
  add_value(command, "-i,--input", "[NAME=]FILE",
            "A .npy, .npz, .safetensors, .pb, .json, PNG or JPEG file, or - for standard input "
            "(repeatable)",
            [&](const std::string& text) { to.inputs.push_back(text); });
  add_value(command, "-o,--output-file", "FILE", "Save the results as .npz, not print a summary",
            [&](const std::string& text) {
              if (to.output_file)
                throw UsageError("-o is given twice. One file takes every result.");
              to.output_file = path_from_utf8(text);
            });
  add_value(command, "--outputs", "NAME", "Compute only this output (repeatable)",
            [&](const std::string& text) { to.outputs.push_back(text); });
  add_model_options(command, to.options);
  return command;
}

CLI::App& add_bench(CLI::App& app, BenchArguments& to) {
  auto& command = add_command(app, "bench", "Time a model, or a chain, beside plain ONNX Runtime");
  command.add_option("MODEL", to.models, "An .onnx or .ort file. Each feeds those after it")
      ->type_name("")
      ->required();
  add_value(command, "-i,--input", "[NAME=]FILE",
            "Values to vary, as for run (repeatable). Other inputs are generated",
            [&](const std::string& text) { to.inputs.push_back(text); });
  add_value(command, "--shape", "NAME=SIZES",
            "Such as x=1x3x224x224, or x= for a scalar (repeatable). Naming an input again starts "
            "another set of shapes, and calls rotate through the sets (default: sizes that the "
            "model runs)",
            [&](const std::string& text) { add_shape(to.shapes, text); });
  add_value(command, "--batch", "N,...",
            "Rows in each call, a case for each (default: the shapes')",
            [&](const std::string& text) { to.batches = parse_batches(text); });
  add_value(command, "--callers", "N,...", "Threads that call at once, a case for each (default 1)",
            [&](const std::string& text) { to.callers = parse_callers(text); });
  add_value(command, "--seconds", "TIME", "For each rival and case (default 1)",
            [&](const std::string& text) { to.seconds = parse_seconds(text); });
  add_value(command, "--max-integer", "N", "The largest generated integer input (default 1)",
            [&](const std::string& text) { to.max_integer = parse_max_integer(text); });
  auto* plot = add_value(command, "--plot", "FILE.svg", "Draw latency against throughput",
                         [&](const std::string& text) { to.plot = path_from_utf8(text); });
  command.add_flag("--load", to.load, "Time loading instead, in fresh processes")->excludes(plot);
  command.add_option("--repeats", to.repeats, "Of each load, with --load (default 3)")
      ->type_name("N")
      ->check(CLI::Range(1, 100).description(""));
  add_value(command, "--trial", "", "", [&](const std::string& text) {
    to.trial = text;
  })->group("");
  add_model_options(command, to.options);
  return command;
}

CLI::App& add_check(CLI::App& app, CheckArguments& to) {
  auto& command = add_command(app, "check", "Compare each fast path with plain ONNX Runtime");
  command.add_option("MODEL", to.model, "An .onnx or .ort file")->type_name("")->required();
  add_value(command, "-i,--input", "[NAME=]FILE",
            "Values to vary, as for run (repeatable). Other inputs are generated",
            [&](const std::string& text) { to.inputs.push_back(text); });
  add_value(command, "--shape", "NAME=SIZES", "As for bench",
            [&](const std::string& text) { add_shape(to.shapes, text); });
  add_value(command, "--max-integer", "N", "The largest generated integer input (default 1)",
            [&](const std::string& text) { to.max_integer = parse_max_integer(text); });
  add_model_options(command, to.options);
  return command;
}

CLI::App& add_inspect(CLI::App& app, InspectArguments& to) {
  auto& command = add_command(app, "inspect",
                              "Show ports, weights, and how far graphs, compiling and batching go");
  command.add_option("MODEL", to.model, "An .onnx or .ort file")->type_name("")->required();
  add_value(command, "--shape", "NAME=SIZES",
            "What to compile for (default: sizes that the model runs)",
            [&](const std::string& text) { add_shape(to.shapes, text); });
  add_model_options(command, to.options);
  return command;
}

CLI::App& add_tune(CLI::App& app, TuneArguments& to) {
  auto& command =
      add_command(app, "tune", "Find the fastest settings, and keep them for later loads");
  command.add_option("MODEL", to.model, "An .onnx or .ort file")->type_name("")->required();
  add_value(command, "--shape", "NAME=SIZES", "Such as x=1x3x224x224 (repeatable)",
            [&](const std::string& text) { add_shape(to.shapes, text); });
  add_value(command, "-i,--input", "[NAME=]FILE", "Example inputs instead, as for run (repeatable)",
            [&](const std::string& text) { to.inputs.push_back(text); });
  add_value(command, "--budget", "TIME", "How long the search may take (default 60s)",
            [&](const std::string& text) { to.budget = parse_budget(text); });
  add_model_options(command, to.options);
  return command;
}

CLI::App& add_doctor(CLI::App& app) {
  return add_command(app, "doctor", "Say what is installed, what is missing and what to type");
}

int dispatch(std::span<const std::string> words, bool json) {
  RunArguments run;
  BenchArguments bench;
  CheckArguments check;
  InspectArguments inspect;
  TuneArguments tune;
  DoctorArguments doctor;
  CLI::App app("Runs ONNX models through ONNX Runtime, at an expert's speed.", "ortlane");
  app.set_version_flag("--version", "", "Print the version and exit");
  app.add_flag("--json")->disable_flag_override()->group("");
  app.require_subcommand(0, 1);
  const auto& run_flags = add_run(app, run);
  const auto& bench_flags = add_bench(app, bench);
  const auto& check_flags = add_check(app, check);
  const auto& inspect_flags = add_inspect(app, inspect);
  const auto& tune_flags = add_tune(app, tune);
  const auto& doctor_flags = add_doctor(app);
  try {
    auto line = with_switch_values(words);
    std::ranges::reverse(line);  // CLI11 takes words from the back.
    app.parse(std::move(line));
  } catch (const CLI::CallForHelp&) {
    print(app.help());
    return kExitDone;
  } catch (const CLI::CallForVersion&) {
    json ? print_json({{"version", version()}}) : print(format("ortlane {}\n", version()));
    return kExitDone;
  } catch (const CLI::ParseError& error) {
    const auto chosen = app.get_subcommands();
    throw UsageError(format("{}. See \"ortlane {}--help\".", error.what(),
                            chosen.empty() ? "" : chosen[0]->get_name() + ' '));
  }
  run.json = bench.json = check.json = inspect.json = tune.json = doctor.json = json;
  if (run_flags.parsed()) return run_command(run);
  if (bench_flags.parsed()) return bench.load ? load_bench_command(bench) : bench_command(bench);
  if (check_flags.parsed()) return check_command(check);
  if (inspect_flags.parsed()) return inspect_command(inspect);
  if (tune_flags.parsed()) return tune_command(tune);
  if (doctor_flags.parsed()) return doctor_command(doctor);
  throw UsageError(
      "Name a command: run, bench, check, inspect, tune or doctor. See \"ortlane --help\".");
}

}  // namespace
}  // namespace ortlane

int main(int count, char** given) {
  using namespace ortlane;
  const platform::Utf8Console console;
  const std::vector<std::string> words = platform::program_arguments(count, given);
  // Search for --json directly, because the parser may fail before it reaches the flag.
  const bool json = std::ranges::count(words, "--json") > 0;
  try {
    try {
      return dispatch(words, json);
    } catch (const std::exception&) {
      rethrow_as_error();
    }
  } catch (const UsageError& error) {
    print_error(error, json);
    return kExitUsage;
  } catch (const Error& error) {
    print_error(error, json);
    return kExitFailed;
  }
}
