#include "ortlane/options.h"

#include <array>

#include "core/option_fields.h"
#include "core/text.h"

namespace ortlane {
namespace {

bool is_map(const OptionInfo& option) {
  return option.placeholder.find('=') != std::string_view::npos;
}

const OptionInfo& option_named(std::string_view name) {
  std::vector<std::string> names;
  for (const OptionInfo& option : option_list()) {
    if (option.name == name) return option;
    names.emplace_back(option.name);
  }
  fail(kInvalid, "There is no option {}. The options are {}.", quote(name), join(names));
}

/// A map gains or replaces an entry, and a list grows.
template <class T>
void store(T& option, const std::string& key, const auto& value) {
  if constexpr (requires { typename T::mapped_type; }) {
    option[key] = value;
  } else if constexpr (std::is_same_v<T, std::vector<std::int64_t>>) {
    option.insert(option.end(), value.begin(), value.end());
  } else if constexpr (std::is_same_v<T, std::vector<std::filesystem::path>>) {
    option.push_back(path_from_utf8(value));
  } else if constexpr (std::is_same_v<T, std::filesystem::path>) {
    option = path_from_utf8(value);
  } else {
    option = value;
  }
}

void set_option(Options& options, const Setting& setting) {
  for_each_option([&](const auto& field) {
    if (field.info.name != setting.name) return;
    store(options.*field.member, setting.key, std::invoke(field.parse, setting));
  });
}

}  // namespace

void Options::set(std::string_view name, std::string_view text) {
  const OptionInfo& option = option_named(name);
  if (!is_map(option)) return set_option(*this, {name, text});
  const auto at = text.find('=');
  if (at == std::string_view::npos || at == 0) Setting{name, text}.refuse(option.placeholder);
  set(name, text.substr(0, at), text.substr(at + 1));
}

void Options::set(std::string_view name, std::string_view key, std::string_view text) {
  if (!is_map(option_named(name))) {
    fail(kInvalid, "The option {} is not a map, so it cannot take the key {}.", name, quote(key));
  }
  if (key.empty()) fail(ErrorCode::invalid_argument, "A key of the option {} is empty.", name);
  set_option(*this, {name, text, std::string(key)});
}

std::span<const OptionInfo> option_list() {
  static constexpr auto list =
      std::apply([](const auto&... fields) { return std::array{fields.info...}; }, kOptionFields);
  return list;
}

}  // namespace ortlane
