#include "api/tuned_load.h"

#include <algorithm>

#include "api/model_impl.h"
#include "core/errors.h"
#include "core/text.h"
#include "exec/fixed_shape_stage.h"
#include "exec/session_stage.h"
#include "onnx/seeds.h"
#include "platform/lifetime.h"
#include "tune/cache_entry.h"
#include "tune/settings.h"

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

void add_fixed_session(ReplicaSpec& loaded, const ModelSource& source, ProviderChoice choice,
                       const Options& options) {
  Report static_report;
  auto& stage = loaded.stage_graph.parts.back();
  stage = with_fixed_shapes(
      stage, load_stage(std::move(choice.provider), source, loaded.budget, options, static_report));
  // More rewrites apply once the sizes are fixed.
  loaded.static_report.rewrites = std::move(static_report.rewrites);
}

Options own_copy_of(Options options, const ModelSource& source) {
  options.progress = nullptr;
  options.base_dir = source.base_dir();
  for (auto& [name, value] : options.constants) value = Tensor::copy_of(value.view());
  return options;
}

}  // namespace

std::shared_ptr<ModelImpl> load_tuned(const ModelSource& source, const Options& options,
                                      const TuningReport& tuning, const ChooseProviders& choose) {
  const tune::TunedOptions tuned = tune::with_settings(options, tuning.settings);
  const platform::ForkGuard no_fork(platform::ForkGuard::Length::long_lasting);
  auto for_fixed = tuned.fixed ? choose(*tuned.fixed) : std::vector<ProviderChoice>();
  return load_impl(source, choose(tuned.general), tuned.general,
                   [&](std::vector<ReplicaSpec>& all) {
                     for (ReplicaSpec& loaded : all) loaded.static_report.tuning = tuning;
                     for (std::size_t index = 0; index < for_fixed.size(); ++index) {
                       Options own = *tuned.fixed;
                       own.seed = onnx::seed_for_session(options.seed, all.size() + index);
                       add_fixed_session(all.at(index), source, std::move(for_fixed[index]), own);
                     }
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

}  // namespace ortlane
