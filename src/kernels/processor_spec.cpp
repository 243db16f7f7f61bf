#include "kernels/processor_spec.h"

#include <algorithm>
#include <cmath>

#include "core/text.h"

namespace ortlane {

ProcessorSpec::ProcessorSpec(const Preprocessor& preprocessor, Port input)
    : subject_(format("The preprocessor {} cannot make input", quote(preprocessor.name))),
      settings_(preprocessor.settings),
      choices_(preprocessor.choices),
      target_(std::move(input)) {}

ProcessorSpec::ProcessorSpec(const Postprocessor& postprocessor, Port output)
    : subject_(format("The postprocessor {} cannot take output", quote(postprocessor.name))),
      settings_(postprocessor.settings),
      choices_(postprocessor.choices),
      target_(std::move(output)) {}

std::vector<Dimension> ProcessorSpec::dimensions(std::size_t rank) const {
  return target_.shape.value_or(std::vector<Dimension>(rank));
}

void ProcessorSpec::refuse(const std::string& reason) const {
  fail(kInvalid, "{} {}, which is {}: {}.", subject_, quote(target_.name), describe(target_),
       reason);
}

void ProcessorSpec::allow_settings(Words names) const {
  const auto allow = [&](const std::string& name) {
    if (std::ranges::find(names, name) != names.end()) return;
    const std::vector<std::string> known(names.begin(), names.end());
    refuse(format("it has no setting {}. Its settings: {}", quote(name),
                  known.empty() ? "none" : join(known)));
  };
  for (const auto& entry : settings_) allow(entry.first);
  for (const auto& entry : choices_) allow(entry.first);
}

bool ProcessorSpec::has(const std::string& name) const {
  return settings_.contains(name) || choices_.contains(name);
}

std::vector<double> ProcessorSpec::numbers(const std::string& name,
                                           std::vector<double> otherwise) const {
  if (const auto word = choices_.find(name); word != choices_.end()) {
    refuse(format("{} takes numbers, not {}", name, quote(word->second)));
  }
  const auto found = settings_.find(name);
  if (found == settings_.end()) return otherwise;
  return found->second;
}

double ProcessorSpec::number(const std::string& name, double otherwise, double least,
                             double most) const {
  const std::vector<double> values = numbers(name, {otherwise});
  if (values.size() != 1 || std::isnan(values[0]) || values[0] < least || values[0] > most) {
    refuse(format("{} must be one number from {} to {}", name, least, most));
  }
  return values[0];
}

int ProcessorSpec::whole_number(const std::string& name, int otherwise, int least, int most) const {
  const double value = number(name, otherwise, least, most);
  if (value != std::floor(value)) refuse(format("{} must be a whole number", name));
  return static_cast<int>(value);
}

bool ProcessorSpec::flag(const std::string& name) const {
  const std::vector<double> values = numbers(name, {0});
  if (values != std::vector{0.0} && values != std::vector{1.0}) {
    refuse(format("{} must be 0 or 1", name));
  }
  return values[0] != 0;
}

std::size_t ProcessorSpec::index_of_choice(const std::string& name, Words words) const {
  if (!has(name)) return 0;
  const auto given = choices_.find(name);
  const auto* word =
      given == choices_.end() ? words.end() : std::ranges::find(words, given->second);
  if (word == words.end()) {
    refuse(format("{} must be one of {}", name,
                  join(std::vector<std::string>(words.begin(), words.end()))));
  }
  return static_cast<std::size_t>(word - words.begin());
}

}  // namespace ortlane
