#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ortlane::io {

/// Each returns nothing for text that is not valid Unicode.
std::optional<std::string> to_utf8(std::u32string_view text);
std::optional<std::u32string> from_utf8(std::string_view text);

/// A text file as UTF-8 without a byte-order mark. UTF-16 and UTF-32 are known by their mark or,
/// without one, by the zero bytes of a first character that is ASCII.
std::string decode_text(std::string_view bytes);

}  // namespace ortlane::io
