
#include <algorithm>

#include "api/check_options.h"
#include "api/load.h"
#include "api/model_impl.h"
#include "core/errors.h"
#include "core/samples.h"
#include "core/state_patterns.h"
#include "core/text.h"
#include "ortlane/runtime.h"
#include "platform/child_process.h"
#include "platform/folders.h"
#include "platform/library.h"
#include "platform/lifetime.h"
#include "platform/process.h"
#include "runtime/loader.h"
#include "runtime/providers.h"
#include "tune/cache_entry.h"
#include "tune/candidates.h"
#include "tune/search.h"
#include "tune/serialization.h"

namespace ortlane {
namespace {

TuningReport cached_tuning(const ModelSource& source, const std::vector<ProviderChoice>& choices,
                           const Options& options) {
  const auto kind_of = [](const ProviderChoice& choice) {
    return choice.provider->device() != nullptr ? choice.provider->device()->name() : "";
  };
  const bool all_alike =
      std::ranges::count(choices, kind_of(choices.front()), kind_of) == std::ssize(choices);
  TuningReport found;
  if (!options.use_tuning || options.cache_limit == 0 || !all_alike) return found;
  // If the model cannot be read, the load reports that.
  ignore_errors([&] {
    found =
        tune::TuningCacheEntry(source, *choices.front().provider, options).read().value_or(found);
  });
  return found;
}

Options own_copy_of(Options options, const ModelSource& source) {
  options.progress = nullptr;
  options.base_dir = source.base_dir();
  for (auto& [name, value] : options.constants) value = Tensor::copy_of(value.view());
  return options;
}

const LoadArgs& load_args_to_tune(const ModelImpl& impl) {
  const auto& load_args = impl.load_args();
  if (!load_args) {
    fail(ErrorCode::unsupported, "A pipeline cannot be tuned. Tune its models, then join them.");
  }
  if (!load_args->source) {
    fail(ErrorCode::unsupported,
         "A model given as bytes cannot be tuned, because they are not kept. Tune it from a file: "
         "loads of the same bytes then use the result.");
  }
  if (!load_args->options.use_tuning && load_args->options.cache_limit == 0) {
    fail(kInvalid, "Nothing would use the result of tuning, since cache_limit is 0. Raise it.");
  }
  return *load_args;
}

void check_same_files(const ModelSource& source) try {
  source.files().check_unchanged();
} catch (const WeightError&) {
  fail(ErrorCode::invalid_model, "{} has changed since it was loaded. Load it again.",
       source.name());
}

/// Trials make plain calls, which need the state that a sequence's step leaves out.
Inputs with_zero_state(Inputs examples, const Signature& signature, const Options& options) {
  const auto state = expand_state_patterns(options.state, signature);
  Signature missing;
  for (const Port& port : signature.inputs) {
    const bool given = std::ranges::count(examples, port.name, &Input::name) > 0;
    if (!given && state.contains(port.name)) missing.inputs.push_back(port);
  }
  for (const auto& [port, shape] : resolve_shapes(missing, {})) {
    examples.emplace_back(port->name, zero_tensor(port->dtype, shape));
  }
  return examples;
}

std::vector<tune::Candidate> candidates_for(ModelImpl& impl, const Options& options) {
  const auto parts = impl.pipeline_members().front().stage_graph.parts;
  const std::shared_ptr<Stage>& model =
      *std::ranges::find_if(parts, [](const auto& part) { return part->info().is_model; });
  std::vector<std::shared_ptr<CompiledStage>> compiled;
  return tune::list_candidates({options, impl.report(), model->info().graph, impl.signature(),
                                platform::core_count(), model->specialize(compiled) != nullptr});
}

/// This program may have found a library that `program` needs too, such as libstdc++, through a
/// search path of its own.
std::vector<std::filesystem::path> library_folders_for(const std::filesystem::path& program) {
  std::vector<std::filesystem::path> folders;
  for (const auto& name : platform::needed_libraries(program)) {
    if (const auto needed = platform::Library::loaded(name))
      folders.push_back(needed->path().parent_path());
  }
  return folders;
}

/// A `tune::RunTrial` that starts ortlane-worker. A crash of that process is an error of the trial.
std::optional<tune::TrialOutcome> run_in_worker(const tune::Trial& trial,
                                                const std::function<bool()>& should_continue) {
  const auto program = platform::find_helper_program("ortlane-worker", ORTLANE_WORKER_DIR);
  platform::ChildProcess worker(
      {to_utf8(program)},
      tune::to_cbor(tune::WorkerRequest{std::string(version()), package_folders(), trial}),
      {{"ORTLANE_RUNTIME", to_utf8(runtime_info().path)},
       {"ORT_DISABLE_TELEMETRY", "1"},
       platform::library_search_variable(library_folders_for(program))});
  while (!worker.wait_for(std::chrono::milliseconds(100))) {
    if (!should_continue()) return std::nullopt;
  }
  try {
    return tune::from_cbor<tune::TrialOutcome>(worker.reply());
  } catch (const Error&) {
    return tune::TrialOutcome{tune::TrialError{
        ErrorCode::runtime, format("Its process ended with {}.", worker.describe_exit())}};
  }
}

/// Keeps an earlier winner, which a search that ran out of time has not disproved.
void refuse_to_replace(const tune::TuningCacheEntry& entry) {
  const auto earlier = entry.read();
  if (!earlier || earlier->settings.empty()) return;
  fail(ErrorCode::timeout,
       "The budget ran out before anything beat the defaults, so the earlier tuning ({}) stays. "
       "Give tuning more time.",
       printable(describe_choice(*earlier)));
}

/// Returns why `impl` could not take the settings, or nothing.
std::string apply_tuning(ModelImpl& impl, const ModelSource& source, const Options& options,
                         const TuningReport& tuning) try {
  if (tuning.settings == impl.report().tuning.settings) {
    impl.set_tuning(tuning);
  } else if (!impl.swap_replicas(*load_tuned(source, options, tuning))) {
    return "it has requests in flight or open sequences";
  }
  return {};
} catch (const Error& failure) {
  return format("it could not be loaded again: {}", failure.what());
}

}  // namespace

std::shared_ptr<ModelImpl> load_tuned(const ModelSource& source, const Options& options,
                                      const TuningReport& tuning, const ChooseProviders& choose) {
  const Options tuned = tune::with_settings(options, tuning.settings);
  const platform::ForkGuard no_fork(platform::ForkGuard::Length::long_lasting);
  return load_impl(source, choose(tuned), tuned, [&](std::vector<ReplicaSpec>& all) {
    for (ReplicaSpec& loaded : all) loaded.static_report.tuning = tuning;
  });
}

Model load_tunable(const ModelSource& source, const Options& options) {
  if (platform::ForkGuard::was_overrun()) {
    fail(ErrorCode::unavailable,
         "This process was forked while another thread was loading a model, so it cannot load one. "
         "Fork before or after loads, or start processes with spawn.");
  }
  const platform::ForkGuard no_fork(platform::ForkGuard::Length::long_lasting);
  auto choices = choose_providers(options);
  TuningReport tuning = cached_tuning(source, choices, options);
  std::shared_ptr<ModelImpl> impl;
  std::string notice;
  try {
    if (!tuning.settings.empty()) impl = load_tuned(source, options, tuning);
  } catch (const Error& failure) {
    if (failure.code() == ErrorCode::cancelled) throw;
    notice = format("The tuned settings are not used, because they failed: {}", failure.what());
    tuning = {};
  }
  if (!impl) {
    impl = load_impl(source, std::move(choices), options, [&](std::vector<ReplicaSpec>& all) {
      all.front().static_report.tuning = tuning;
      if (!notice.empty()) all.front().static_report.notices.push_back(notice);
    });
  }
  impl->set_load_args({source.is_memory_only() ? std::nullopt : std::optional(source),
                       own_copy_of(options, source)});
  return Model(std::move(impl));
}

TuningReport Model::tune(const Inputs& examples, const TuneOptions& options) const try {
  const LoadArgs& load_args = load_args_to_tune(impl());
  if (options.budget.count() <= 0) fail(kInvalid, "The budget of tuning must be above 0.");
  const Signature& signature = impl().signature();
  const Inputs example = with_zero_state(examples, signature, load_args.options);
  const std::string inputs = describe_feeds(check_request(signature, device(), example, {}));
  const auto candidates = candidates_for(impl(), load_args.options);
  const ModelSource& source = load_args.source.value();
  check_same_files(source);

  Options tried = tune::without_usage_options(load_args.options);
  // A provider that is named has words of its own for its devices.
  tried.device = provider_kind(tried) == ProviderKind::named ? listed_devices(tried.device).front()
                                                             : to_string(device());
  auto [tuning, stopped, out_of_time] =
      tune::search({source.file(), tune::for_trials(tried), tune::samples_like(example)},
                   candidates, options, run_in_worker);
  tuning.inputs = inputs;
  // A stopped search must not be stored as if nothing beat the defaults.
  if (stopped && tuning.settings.empty()) return tuning;

  check_same_files(source);
  const tune::TuningCacheEntry entry(source, *choose_provider(tried).provider, tried);
  if (out_of_time && tuning.settings.empty()) refuse_to_replace(entry);
  const bool stored = entry.write(tuning);
  const std::string why_not_applied = load_args.options.use_tuning
                                          ? apply_tuning(impl(), source, load_args.options, tuning)
                                          : "use_tuning is false";
  if (!stored && !why_not_applied.empty()) {
    fail(ErrorCode::unavailable,
         "The result of tuning ({}) could not be stored. Set cache_dir to a folder that can be "
         "written, and cache_limit above 0.",
         printable(describe_choice(tuning)));
  }
  if (!stored) impl().add_notice("The tuning could not be cached, so later loads lack it.");
  if (!why_not_applied.empty()) {
    impl().add_notice(
        format("The tuning is for later loads, not this model: {}.", why_not_applied));
  }
  return tuning;
} catch (const std::exception&) {
  rethrow_as_error();
}

TuningReport Model::tune_shapes(const Shapes& shapes, const TuneOptions& options) const {
  return with_generated_inputs(impl().signature_to_warm(shapes), shapes,
                               [&](const Inputs& examples) { return tune(examples, options); });
}

}  // namespace ortlane
