#pragma once

#include <string>

#include "ortlane/report.h"

namespace ortlane {

/// Each as `Options::set` takes it.
using TunedSettings = decltype(TuningReport::settings);

/// Such as "threads=2, rewrites=all=true", or "defaults".
std::string describe_settings(const TunedSettings& settings);

/// One line on what was chosen.
std::string describe_choice(const TuningReport& tuning);
/// For a terminal: a line for each trial, and the choice.
std::string tuning_text(const TuningReport& tuning);
std::string tuning_json(const TuningReport& tuning);

}  // namespace ortlane
