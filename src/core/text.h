#pragma once

#include <fmt/base.h>

#include <charconv>
#include <cstddef>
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

/// Empty unless all of `text` is one number that fits a `T`.
template <class T>
std::optional<T> parse_number(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc{} && end == text.end() ? std::optional(value) : std::nullopt;
}

}  // namespace ortlane
