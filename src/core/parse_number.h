#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace ortlane {

/// Empty unless all of `text` is one number that fits a `T`.
template <class T>
std::optional<T> parse_number(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc{} && end == text.end() ? std::optional(value) : std::nullopt;
}

}  // namespace ortlane
