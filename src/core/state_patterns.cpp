#include "core/state_patterns.h"

#include <algorithm>
#include <optional>

#include "core/text.h"

namespace ortlane {
namespace {

/// What the `*` of `pattern` stands for in `name`, if that matches.
std::optional<std::string> wildcard_text(std::string_view pattern, std::string_view name) {
  const std::string_view prefix = pattern.substr(0, pattern.find('*'));
  const std::string_view suffix = pattern.substr(prefix.size() + 1);
  if (!name.starts_with(prefix)) return std::nullopt;
  name.remove_prefix(prefix.size());
  if (!name.ends_with(suffix)) return std::nullopt;
  name.remove_suffix(suffix.size());
  return std::string(name);
}

std::map<std::string, std::string> pairs_matching(const std::string& inputs,
                                                  const std::string& outputs,
                                                  const Signature& signature) {
  if (std::ranges::count(inputs, '*') != 1 || std::ranges::count(outputs, '*') != 1) {
    fail(kInvalid, "state feeds {} from {}, but a pattern needs one * on each side.", quote(inputs),
         quote(outputs));
  }
  std::map<std::string, std::string> pairs;
  for (const Port& input : signature.inputs) {
    const auto text = wildcard_text(inputs, input.name);
    if (!text) continue;
    const std::string output = std::string(outputs).replace(outputs.find('*'), 1, *text);
    if (std::ranges::count(signature.outputs, output, &Port::name) > 0) pairs[input.name] = output;
  }
  if (pairs.empty()) {
    fail(kInvalid,
         "state feeds {} from {}, which matches no pair of ports. The inputs are {}. The outputs "
         "are {}.",
         quote(inputs), quote(outputs), list_names(signature.inputs, &Port::name),
         list_names(signature.outputs, &Port::name));
  }
  return pairs;
}

}  // namespace

std::map<std::string, std::string> expand_state_patterns(
    const std::map<std::string, std::string>& state, const Signature& signature) {
  const auto is_pattern = [&](const std::string& key) {
    return key.find('*') != std::string::npos &&
           std::ranges::count(signature.inputs, key, &Port::name) == 0 &&
           std::ranges::count(signature.initializers, key, &Port::name) == 0;
  };
  std::map<std::string, std::string> expanded;
  for (const auto& [key, value] : state) {
    if (!is_pattern(key)) {
      expanded[key] = value;
      continue;
    }
    for (const auto& [input, output] : pairs_matching(key, value, signature)) {
      if (state.contains(input)) continue;
      const std::string& chosen = expanded.try_emplace(input, output).first->second;
      if (chosen == output) continue;
      fail(kInvalid, "Two patterns of state feed input {}, from {} and from {}. Name it by itself.",
           quote(input), quote(chosen), quote(output));
    }
  }
  return expanded;
}

}  // namespace ortlane
