#include <nlohmann/json.hpp>

#include "commands.h"
#include "console.h"
#include "core/tuning_report.h"
#include "input_files.h"
#include "loading.h"

namespace ortlane {
namespace {

TuningReport tune_with_progress(const Model& model, const TuneArguments& arguments) {
  std::vector<std::string> notes;
  const Inputs examples = read_input_files(model, arguments.inputs, notes);
  for (const auto& note : notes) print_note(note);

  ProgressBar bar;
  const TuneOptions options{arguments.budget, [&](const TuneProgress& progress) {
                              bar.show(progress);
                              return true;
                            }};
  if (!arguments.inputs.empty()) return model.tune(examples, options);
  return model.tune_shapes(arguments.shapes.empty() ? Shapes() : arguments.shapes.front(), options);
}

}  // namespace

int tune_command(const TuneArguments& arguments) {
  if (arguments.shapes.size() > 1) {
    throw UsageError("--shape names an input twice. A model is tuned for one set of shapes.");
  }
  if (!arguments.shapes.empty() && !arguments.inputs.empty()) {
    throw UsageError("--shape and -i both describe the inputs. Give one of them.");
  }
  Options options = arguments.options;
  options.use_tuning = false;  // This model serves no request, so it need not take the result.
  const TuningReport tuning =
      tune_with_progress(load_with_flags({arguments.model}, options), arguments);
  arguments.json ? print_json(Json::parse(tuning_json(tuning))) : print(tuning_text(tuning));
  return kExitDone;
}

}  // namespace ortlane
