// The program ortlane-worker. Tuning starts it once for each trial, so that a candidate that
// crashes or hangs cannot harm the caller. This file is not part of the library.

#include <cstdio>

#include "api/load.h"
#include "core/errors.h"
#include "core/text.h"
#include "ortlane/runtime.h"
#include "platform/child_process.h"
#include "tune/serialization.h"

namespace ortlane {
namespace {

Model load_with_settings(const ModelSource& source, const Options& options,
                         const tune::Settings& settings) {
  TuningReport tuning;
  tuning.settings = settings;
  return Model(load_tuned(source, options, tuning));
}

tune::TrialOutcome run_request(const tune::WorkerRequest& request) try {
  if (request.library_version != version()) {
    fail(ErrorCode::unavailable,
         "ortlane-worker is version {}, but the library is {}. Install both from one release, and "
         "start the program again.",
         version(), request.library_version);
  }
  for (const auto& folder : request.package_folders) add_package_folder(folder);
  return tune::run_tuning_trial(request.trial, load_with_settings);
} catch (const std::exception&) {
  rethrow_as_error();
}

std::string answer_request(std::string_view bytes) {
  const auto request = tune::from_cbor<tune::WorkerRequest>(bytes);
  try {
    return tune::to_cbor(run_request(request));
  } catch (const Error& error) {
    return tune::to_cbor(
        tune::TrialOutcome{tune::TrialError{error.code(), error.what(), error.ort_status()}});
  }
}

}  // namespace
}  // namespace ortlane

int main() try {
  ortlane::platform::answer_parent(ortlane::answer_request);
} catch (const std::exception& failure) {
  static_cast<void>(std::fprintf(stderr, "%s\n", failure.what()));
  return 1;
}
