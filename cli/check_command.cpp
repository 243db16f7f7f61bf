#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "commands.h"
#include "console.h"
#include "core/text.h"
#include "input_files.h"
#include "loading.h"
#include "tools/check.h"

namespace ortlane {
namespace {

std::string error_text(std::optional<double> error) {
  if (!error) return "-";
  return *error == 0 ? "0" : std::isinf(*error) ? "unequal" : format("{:.1e}", *error);
}

Json error_json(std::optional<double> error) {
  return !error ? Json() : std::isinf(*error) ? Json("Infinity") : Json(*error);
}

std::optional<double> largest_error(const CheckedPath& path) {
  return path.errors.empty() ? std::nullopt : std::ranges::max(path.errors);
}

/// The first of the paths that have the output's largest error.
const CheckedPath& worst_path(const CheckResult& result, std::size_t output) {
  return *std::ranges::max_element(result.paths, {}, [&](const CheckedPath& path) {
    return path.ran ? path.errors[output] : std::nullopt;
  });
}

std::string_view path_verdict(const CheckResult& result, const CheckedPath& path) {
  if (!path.ran) return "not run";
  if (!path.failure.empty()) return "FAILED";
  if (result.is_wrong(path)) return "DIFFERS";
  return largest_error(path) ? "agrees" : "unchecked";
}

std::string path_table(const CheckResult& result) {
  const auto line = [](const auto& name, const auto& tier, const auto& calls, const auto& replays,
                       const auto& eager, const auto& error, const auto& verdict) {
    return format("{:<18} {:<8} {:>6} {:>8} {:>6} {:>8}  {}\n", name, tier, calls, replays, eager,
                  error, verdict);
  };
  std::string text = line("path", "tier", "calls", "replays", "eager", "error", "answers");
  for (const CheckedPath& path : result.paths) {
    const std::string& said = path.failure.empty() ? path.detail : path.failure;
    const std::string verdict =
        format("{}{}{}", path_verdict(result, path), said.empty() ? "" : ": ", printable(said));
    text += path.ran ? line(path.name, path.tier, path.calls, path.replays, path.eager_runs,
                            error_text(largest_error(path)), verdict)
                     : line(path.name, "", "", "", "", "", verdict);
  }
  return text;
}

std::string output_table(const CheckResult& result) {
  const bool converted = is_converted(result.report);
  std::size_t width = 18;
  for (const auto& output : result.outputs) width = std::max(width, printable(output.name).size());
  const auto line = [&](const auto& name, const auto& error, const auto& tolerance,
                        const auto& cost, const auto& verdict) {
    return format("{:<{}} {:>8} {:>10}{}  {}\n", name, width, error, tolerance,
                  converted ? format(" {:>12}", cost) : "", verdict);
  };
  std::string text = line("output", "error", "tolerance", "cost of fp16", "answers");
  for (std::size_t index = 0; index < result.outputs.size(); ++index) {
    const CheckedOutput& output = result.outputs[index];
    const CheckedPath& path = worst_path(result, index);
    const auto error = path.errors[index];
    text += line(printable(output.name), error_text(error), error_text(output.tolerance),
                 error_text(output.precision_cost),
                 !error                     ? "unchecked"
                 : error > output.tolerance ? "DIFFERS, most under " + path.name
                                            : "agrees");
  }
  return text;
}

std::string check_conclusion(const CheckResult& result) {
  const bool converted = is_converted(result.report);
  const char* reference = converted ? "an eager run of the fp16 model" : "plain ONNX Runtime";
  std::vector<std::string> wrong;
  std::size_t compared = 0;
  for (const CheckedPath& path : result.paths) {
    compared += largest_error(path) ? 1 : 0;
    if (result.is_wrong(path)) wrong.push_back(path.name);
  }
  if (!wrong.empty()) return format("These do not agree with {}: {}.", reference, join(wrong));
  if (compared == 0) {
    return "Nothing is shown to agree: every output is random or empty, so no answer could be "
           "compared.";
  }
  std::vector<std::string> unchecked;
  for (std::size_t index = 0; index < result.outputs.size(); ++index) {
    if (worst_path(result, index).errors[index]) continue;
    unchecked.push_back(quote(result.outputs[index].name));
  }
  return format("All {} paths that ran agree with {}{}.", compared, reference,
                unchecked.empty() ? "" : ", leaving out " + join(unchecked));
}

std::string check_text(const CheckResult& result) {
  const Report& report = result.report;
  std::string text =
      printable(format("device  {} ({}), {}, ONNX Runtime {}", report.device, report.device_name,
                       report.precision, report.runtime_version)) +
      '\n';
  for (const Shapes& shapes : result.shapes) {
    std::vector<std::string> inputs;
    for (const auto& [name, shape] : shapes) inputs.push_back(name + ' ' + describe(shape));
    if (!inputs.empty()) text += format("inputs  {}\n", printable(join(inputs)));
  }
  return format("{}\n{}\n{}\n{}\n", text, path_table(result), output_table(result),
                check_conclusion(result));
}

Json check_json(const CheckResult& result) {
  Json outputs = Json::array();
  for (std::size_t index = 0; index < result.outputs.size(); ++index) {
    const CheckedOutput& output = result.outputs[index];
    outputs.push_back({{"name", output.name},
                       {"error", error_json(worst_path(result, index).errors[index])},
                       {"tolerance", output.tolerance},
                       {"precision_cost", error_json(output.precision_cost)}});
  }
  Json paths = Json::array();
  for (const CheckedPath& path : result.paths) {
    Json errors = Json::object();
    for (std::size_t index = 0; index < path.errors.size(); ++index) {
      errors[result.outputs[index].name] = error_json(path.errors[index]);
    }
    const bool wrong = result.is_wrong(path);
    paths.push_back({{"name", path.name},
                     {"ran", path.ran},
                     {"agrees", wrong || path.compared_anything() ? Json(!wrong) : Json()},
                     {"detail", path.detail},
                     {"failure", path.failure.empty() ? Json() : Json(path.failure)},
                     {"tier", path.ran ? Json(path.tier) : Json()},
                     {"calls", path.calls},
                     {"graph_replays", path.replays},
                     {"eager_runs", path.eager_runs},
                     {"errors", errors}});
  }
  return {{"version", 1},
          {"agrees", result.agrees()},
          {"shapes", result.shapes},
          {"outputs", outputs},
          {"paths", paths},
          {"notes", result.notes},
          {"report", Json::parse(result.report.json())}};
}

CheckResult check_watched(const CheckArguments& arguments) {
  const auto load = [&](const Options& options) {
    return load_with_flags({arguments.model}, options);
  };
  Options options = arguments.options;
  options.verify = 0;           // Verification would correct the wrong answers that this looks for.
  options.postprocess.clear();  // Rounding may move a score across a threshold.
  const CheckSubject subject{arguments.model, options, load(options), load};
  std::vector<std::string> notes;
  if (!arguments.options.postprocess.empty()) {
    notes.emplace_back("--postprocess is left out, and the model's raw outputs are compared.");
  }
  InputSpec spec{arguments.shapes, read_input_files(subject.model, arguments.inputs, notes),
                 arguments.max_integer};
  ProgressBar bar;
  CheckResult result = check_paths(subject, std::move(spec), [&](std::string_view path) {
    bar.show({.step = format("checking {}", path)});
  });
  result.notes.insert(result.notes.begin(), notes.begin(), notes.end());
  const auto& notices = result.report.notices;
  result.notes.insert(result.notes.end(), notices.begin(), notices.end());
  return result;
}

}  // namespace

int check_command(const CheckArguments& arguments) {
  const CheckResult result = check_watched(arguments);
  if (arguments.json) {
    print_json(check_json(result));
  } else {
    for (const auto& note : result.notes) print_note(note);
    print(check_text(result));
  }
  return result.agrees() ? kExitDone : kExitFailed;
}

}  // namespace ortlane
