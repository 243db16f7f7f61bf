#include "api/c/call.h"
#include "api/c/handles.h"
#include "core/tuning_report.h"

using namespace ortlane;
using namespace ortlane::c;

struct ortlane_tuning {
  std::string text;
  std::string json;
};

namespace {

TuneOptions to_tune_options(int64_t budget_ns, ortlane_progress_callback progress, void* context) {
  TuneOptions options;
  if (budget_ns != 0) options.budget = std::chrono::nanoseconds(budget_ns);
  if (progress == nullptr) return options;
  options.progress = [=](const TuneProgress& now) {
    return progress(context, std::string(now.candidate).c_str(), now.done, now.total);
  };
  return options;
}

ortlane_tuning* new_tuning(const TuningReport& report) {
  return new ortlane_tuning{tuning_text(report), tuning_json(report)};
}

}  // namespace

ortlane_error* ortlane_model_tune(const ortlane_model* model, const ortlane_input* examples,
                                  size_t count, int64_t budget_ns,
                                  ortlane_progress_callback progress, void* context,
                                  ortlane_tuning** out) {
  return produce(out, [&] {
    return new_tuning(to_model(model).tune(to_inputs(examples, count),
                                           to_tune_options(budget_ns, progress, context)));
  });
}

ortlane_error* ortlane_model_tune_shapes(const ortlane_model* model,
                                         const ortlane_named_shape* shapes, size_t count,
                                         int64_t budget_ns, ortlane_progress_callback progress,
                                         void* context, ortlane_tuning** out) {
  return produce(out, [&] {
    return new_tuning(to_model(model).tune_shapes(to_shapes(shapes, count),
                                                  to_tune_options(budget_ns, progress, context)));
  });
}

const char* ortlane_tuning_text(const ortlane_tuning* tuning) {
  return tuning != nullptr ? tuning->text.c_str() : "";
}

const char* ortlane_tuning_json(const ortlane_tuning* tuning) {
  return tuning != nullptr ? tuning->json.c_str() : "";
}

void ortlane_tuning_free(ortlane_tuning* tuning) { delete tuning; }
