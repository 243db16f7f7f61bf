#define FMT_HEADER_ONLY
#include "core/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <utf8.h>

#include <array>
#include <system_error>

#include "ortlane/error.h"

namespace ortlane {
namespace {

/// The length of the printable character that starts `text`, or 0.
std::size_t printable_length(std::string_view text) {
  if (utf8::find_invalid(text.substr(0, 4)) == 0) return 0;
  const auto* next = text.begin();
  const char32_t code = utf8::next(next, text.end());
  const bool is_control = code < 0x20 || (code >= 0x7f && code < 0xa0);
  return is_control ? 0 : next - text.begin();
}

}  // namespace

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  return fmt::to_string(fmt::join(parts, separator));
}

std::string join_sizes(const Shape& sizes, std::string_view separator) {
  return fmt::to_string(fmt::join(sizes, separator));
}

std::string lower_case(std::string text) {
  for (char& letter : text) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return text;
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::size_t length = printable_length(text);
    result += length > 0 ? std::string(text.substr(0, length))
                         : fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    text.remove_prefix(length > 0 ? length : 1);
  }
  return result;
}

std::string quote(std::string_view text) { return '"' + printable(text) + '"'; }

std::string to_utf8(const std::filesystem::path& path) {
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
}

std::filesystem::path path_from_utf8(std::string_view text) try {
  return std::u8string(text.begin(), text.end());
} catch (const std::system_error&) {
  // Only Windows converts a path.
  throw Error(ErrorCode::invalid_argument, fmt::format("The path {} is not UTF-8.", quote(text)));
}

std::string describe(const Shape& shape) { return '[' + join_sizes(shape, ",") + ']'; }

std::string describe(const TensorView& tensor) {
  return fmt::format("{} {}", to_string(tensor.dtype()), describe(tensor.shape()));
}

std::string describe_bytes(std::size_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array units{"KiB", "MiB", "GiB", "TiB"};
  double amount = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < units.size(); ++unit) amount /= 1024;
  return fmt::format("{:.1f} {}", amount, units.at(unit));
}

}  // namespace ortlane
