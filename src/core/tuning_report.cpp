#include "core/tuning_report.h"

#include "core/text.h"

namespace ortlane {

std::string describe_settings(const TunedSettings& settings) {
  std::vector<std::string> parts;
  for (const auto& [name, text] : settings) parts.push_back(format("{}={}", name, text));
  return parts.empty() ? "defaults" : join(parts);
}

std::string describe_choice(const TuningReport& tuning) {
  if (tuning.settings.empty()) return format("nothing beat the defaults on {}", tuning.inputs);
  return format("{}: {:.2f}x the defaults on {}", describe_settings(tuning.settings),
                tuning.speedup, tuning.inputs);
}

std::string tuning_text(const TuningReport& tuning) {
  std::string lines = format("{:>12}  {}\n", "us a call", "candidate");
  for (const auto& [settings, seconds, failure] : tuning.trials) {
    lines += failure.empty()
                 ? format("{:>12.1f}  {}\n", seconds * 1e6, printable(settings))
                 : format("{:>12}  {}: {}\n", "-", printable(settings), printable(failure));
  }
  return format("{}\nTuned: {}.\n", lines, printable(describe_choice(tuning)));
}

}  // namespace ortlane
