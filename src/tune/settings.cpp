#include "tune/settings.h"

#include <algorithm>

namespace ortlane::tune {
namespace {

/// What a setting sets: the option, and for a map also its key.
std::string key_of(const Settings::value_type& setting) {
  const auto& [name, text] = setting;
  return name + ' ' + text.substr(0, text.find('=') + 1);
}

}  // namespace

Settings merged(Settings base, const Settings& more) {
  for (const auto& setting : more) {
    const auto same = std::ranges::find(base, key_of(setting), key_of);
    if (same == base.end()) {
      base.push_back(setting);
    } else {
      *same = setting;
    }
  }
  return base;
}

TunedOptions with_settings(const Options& options, const Settings& settings) {
  TunedOptions tuned{options};
  if (std::ranges::count(settings, "dimensions", &Settings::value_type::first) > 0) {
    tuned.fixed = options;
  }
  for (const auto& [name, text] : settings) {
    if (tuned.fixed) tuned.fixed->set(name, text);
    // Trials have the example's shapes, so they never check the general session's answers.
    const bool only_fixed =
        tuned.fixed && (name == "dimensions" || name == "provider_options" || name == "rewrites");
    if (!only_fixed) tuned.general.set(name, text);
  }
  return tuned;
}

Options without_usage_options(Options options) {
  const Options usual;
  const auto reset = [&](auto... fields) { ((options.*fields = usual.*fields), ...); };
  reset(&Options::max_queue, &Options::when_full, &Options::progress, &Options::use_tuning,
        &Options::verify, &Options::trace, &Options::seed);
  return options;
}

}  // namespace ortlane::tune
