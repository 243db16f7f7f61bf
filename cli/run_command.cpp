#include <nlohmann/json.hpp>

#include "commands.h"
#include "console.h"
#include "core/state_patterns.h"
#include "core/text.h"
#include "input_files.h"
#include "io/formats.h"
#include "io/tensor_file.h"
#include "loading.h"
#include "overwriting.h"
#include "platform/output_files.h"
#include "steps.h"
#include "streaming.h"
#include "summary.h"
#include "tools/baseline.h"

namespace ortlane {
namespace {

/// Call this before the load and the run, so that a bad path is reported at once.
void check_output_file(const std::filesystem::path& path) {
  if (io::extension_of(path) != ".npz") {
    throw UsageError(format(
        "-o must name a .npz file, not {}. For JSON, leave it out and add --json.", quote(path)));
  }
  const platform::AtomicFile trial(path);
}

void print_result(const RunArguments& arguments, const Report& report, const Summary& outputs,
                  const std::vector<std::string>& notes) {
  const auto& file = arguments.output_file;
  if (arguments.json) {
    print_json({{"version", 1},
                {"device", report.device},
                {"device_name", report.device_name},
                {"device_reason", report.device_reason},
                {"notes", notes},
                {"file", file ? Json(file->string()) : Json()},
                {"outputs", outputs.json(!file)}});
    return;
  }
  print(file ? format("Wrote {} output{} to {}.\n", outputs.size(), outputs.size() == 1 ? "" : "s",
                      quote(file->string()))
             : outputs.text());
  print(printable(format("Ran on {} ({}){}{}", report.device, report.device_name,
                         report.device_reason.empty() ? "." : ": ", report.device_reason)) +
        '\n');
}

Summary run_whole(const Model& model, const RunArguments& arguments,
                  const std::map<std::string, std::string>& state, const Inputs& inputs,
                  std::vector<std::string>& notes) {
  const RunOptions wanted{.outputs = arguments.outputs};
  const Outputs outputs =
      state.empty() ? model.run(inputs, wanted) : run_steps(model, state, inputs, wanted, notes);
  if (arguments.output_file) io::write_npz(*arguments.output_file, io::split_into_parts(outputs));
  return Summary(outputs);
}

}  // namespace

int run_command(const RunArguments& arguments) {
  std::optional<OutputFile> saved;
  if (arguments.output_file) {
    saved = {"-o", *arguments.output_file};
    for (const auto& file : arguments.models)
      saved->refuse_to_overwrite_model(file, arguments.options);
    check_output_file(saved->path);
  }

  const Model model = load_with_flags(arguments.models, arguments.options);
  const auto state = expand_state_patterns(arguments.options.state, signature_of(model));
  std::vector<InputFile> files;
  for (const auto& argument : arguments.inputs) {
    InputFile& file = files.emplace_back(parse_input_file(model, argument));
    if (saved) saved->refuse_to_overwrite(file.path, "an input");
    // So that a run can go on from the state that an earlier one saved.
    if (file.name && state.contains(*file.name)) file.alias = state.at(*file.name);
  }
  std::vector<std::string> notes;
  const bool may_stream = arguments.options.max_batch > 0 && state.empty();
  GivenTensors given =
      open_inputs(model, files, may_stream ? io::Reading::on_demand : io::Reading::at_once, notes);
  const auto stream = may_stream ? plan_stream(model, arguments, given, notes) : std::nullopt;
  const Inputs inputs = stream ? Inputs() : read_inputs(model, std::move(given), notes);
  for (const auto& note : notes) print_note(note);

  const std::size_t printed = notes.size();
  const Summary outputs = stream ? run_stream(model, arguments, *stream)
                                 : run_whole(model, arguments, state, inputs, notes);
  const Report report = model.report();
  notes.insert(notes.end(), report.notices.begin(), report.notices.end());
  for (const auto& note : std::span(notes).subspan(printed)) print_note(note);
  print_result(arguments, report, outputs, notes);
  return kExitDone;
}

}  // namespace ortlane
