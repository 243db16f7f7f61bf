#pragma once

#include <fmt/base.h>

#include <charconv>
#include <concepts>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ortlane/error.h"
#include "ortlane/tensor.h"

namespace ortlane {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

/// `fmt::format`, with fmt's large header compiled in one file instead of in all. It is an object
/// because a call of a function would also find `std::format`, which GCC 13's <chrono> declares.
struct Format {
  template <class... Args>
  std::string operator()(fmt::format_string<const Args&...> pattern, const Args&... args) const {
    return format_arguments(pattern.str, fmt::make_format_args(args...));
  }
};
inline constexpr Format format;

inline constexpr ErrorCode kInvalid = ErrorCode::invalid_argument;

template <class... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<const Args&...> pattern,
                       const Args&... args) {
  throw Error(code, format_arguments(pattern.str, fmt::make_format_args(args...)));
}

std::string join(const std::vector<std::string>& parts, std::string_view separator = ", ");
std::string join_sizes(const Shape& sizes, std::string_view separator);

/// Changes only ASCII letters, whatever the locale.
std::string lower_case(std::string text);

/// Escapes control characters and invalid UTF-8, so that a name from a file cannot drive a
/// terminal.
std::string printable(std::string_view text);
/// `printable`, in double quotes.
std::string quote(std::string_view text);

/// Text is UTF-8 on every system. A path's own conversions use the user's code page with MSVC.
std::string to_utf8(const std::filesystem::path& path);
std::filesystem::path path_from_utf8(std::string_view text);
std::string quote(const std::same_as<std::filesystem::path> auto& path) {
  return quote(to_utf8(path));
}

/// "[1,3,224,224]".
std::string describe(const Shape& shape);
/// "float32 [1,3,224,224]".
std::string describe(const TensorView& tensor);
/// "1.5 MiB".
std::string describe_bytes(std::size_t bytes);

/// For an error that says what there is: the items' names in quotes, or "none".
template <class Items, class Name>
std::string list_names(const Items& items, const Name& name_of) {
  std::vector<std::string> names;
  for (const auto& item : items) names.push_back(quote(std::invoke(name_of, item)));
  return names.empty() ? "none" : join(names);
}

/// Takes a number off the front of `text`. Empty if there is none that fits a `T`.
template <class T>
std::optional<T> take_number(std::string_view& text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{}) return std::nullopt;
  text.remove_prefix(static_cast<std::size_t>(end - text.data()));
  return value;
}

/// Empty unless all of `text` is one number that fits a `T`.
template <class T>
std::optional<T> parse_number(std::string_view text) {
  const std::optional<T> value = take_number<T>(text);
  return text.empty() ? value : std::nullopt;
}

}  // namespace ortlane
