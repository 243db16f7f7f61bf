#include "api/trial_process.h"

#include "api/tuned_load.h"
#include "core/errors.h"
#include "core/text.h"
#include "ortlane/runtime.h"
#include "platform/worker.h"
#include "runtime/loader.h"
#include "tune/contest.h"

namespace ortlane {
namespace {

// A request is the library's version, its package folders, and the trial.

tune::Outcome hold_requested_contest(std::string_view request) try {
  tune::Unpacker parts(request);
  if (parts.next<std::string>() != version()) {
    fail(ErrorCode::unavailable, "libortlane has been replaced. Start the program again.");
  }
  for (const auto& folder : parts.next<std::vector<std::filesystem::path>>()) {
    add_package_folder(folder);
  }
  const auto load = [](const ModelSource& source, const Options& options,
                       const tune::Settings& settings) {
    TuningReport tuning;
    tuning.settings = settings;
    return Model(load_tuned(source, options, tuning));
  };
  return tune::hold_contest(parts.next<tune::Trial>(), load);
} catch (const std::exception&) {
  rethrow_as_error();
}

std::string answer_trial_request(std::string_view request) {
  try {
    return tune::pack(hold_requested_contest(request));
  } catch (const Error& error) {
    return tune::pack(tune::Outcome{tune::Failure{error.code(), error.what(), error.ort_status()}});
  }
}

[[gnu::constructor]] void take_over_if_worker(int count, char** arguments, char** /*environment*/) {
  if (platform::started_as_worker(count, arguments)) {
    platform::serve_as_worker(take_over_if_worker, answer_trial_request);
  }
}

}  // namespace

/// The entry point of libortlane.so, as src/CMakeLists.txt tells the linker.
#ifdef __x86_64__
[[gnu::force_align_arg_pointer]]  // No call has pushed a return address.
#endif
[[noreturn]] void start_library_as_worker() asm("ortlane_worker_start");

void start_library_as_worker() { platform::serve_as_worker(nullptr, answer_trial_request); }

std::optional<tune::Outcome> run_in_process(const tune::Trial& trial,
                                            const std::function<bool()>& go_on) {
  platform::Worker worker(
      {start_library_as_worker, take_over_if_worker},
      tune::pack(std::string(version()), package_folders(), trial),
      {"ORTLANE_RUNTIME=" + runtime_info().path.string(), "ORT_DISABLE_TELEMETRY=1"});
  while (!worker.wait_for(std::chrono::milliseconds(100))) {
    if (!go_on()) return std::nullopt;
  }
  if (const auto reply = worker.reply()) return tune::Unpacker(*reply).next<tune::Outcome>();
  return tune::Outcome{tune::Failure{ErrorCode::runtime,
                                     format("Its process ended with {}.", worker.how_it_ended())}};
}

}  // namespace ortlane
