#include "tools/split_options.h"

#include "core/option_fields.h"
#include "runtime/providers.h"

namespace ortlane {

Options pipeline_options(const Options& options) {
  Options kept;
  for_each_option([&](const auto& field) {
    if (field.scope == OptionScope::load || field.scope == OptionScope::model) return;
    kept.*field.member = options.*field.member;
  });
  return kept;
}

Options loading_options(const Options& options) {
  const Options usual;
  Options kept = options;
  for_each_option([&](const auto& field) {
    if (field.scope != OptionScope::schedule && field.scope != OptionScope::pipeline) return;
    kept.*field.member = usual.*field.member;
  });
  kept.preprocess.clear();
  kept.postprocess.clear();
  kept.constants.clear();
  return kept;
}

Options as_published(Options options) {
  const Options usual;
  if (provider_kind(options) == ProviderKind::tensorrt) {
    options.provider = usual.provider;
    options.builder_level = usual.builder_level;
    options.ranges.clear();
    std::erase_if(options.provider_options,
                  [](const auto& entry) { return is_tensorrt_option(entry.first); });
  }
  if (options.precision == Precision::fp16) options.precision = usual.precision;
  options.rewrites = {{"all", false}};
  options.compile = false;
  options.use_tuning = false;
  options.verify = 0;
  return options;
}

}  // namespace ortlane
