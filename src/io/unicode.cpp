#include "io/unicode.h"

#include <array>

#include "io/checks.h"

namespace ortlane::io {
namespace {

using namespace std::string_view_literals;

bool is_character(char32_t code) { return code < 0xd800 || (code > 0xdfff && code <= 0x10ffff); }

unsigned continuation_bytes(char32_t code) {
  return (code >= 0x80 ? 1U : 0U) + (code >= 0x800 ? 1U : 0U) + (code >= 0x10000 ? 1U : 0U);
}

constexpr std::array<char32_t, 4> kLeadBits{0, 0xc0, 0xe0, 0xf0};

std::string decode_wide(std::string_view bytes, std::size_t width, bool big_endian) {
  std::u32string text;
  for (; bytes.size() >= width; bytes.remove_prefix(width)) {
    char32_t unit = 0;
    for (std::size_t index = 0; index < width; ++index) {
      unit = unit << 8U | static_cast<unsigned char>(bytes[big_endian ? index : width - 1 - index]);
    }
    if (!text.empty() && text.back() >> 10U == 0x36 && unit >> 10U == 0x37) {
      text.back() = 0x10000 + ((text.back() & 0x3ffU) << 10U) + (unit & 0x3ffU);
    } else {
      text += unit;
    }
  }
  auto decoded = to_utf8(std::u32string_view(text).substr(text.starts_with(U'\ufeff') ? 1 : 0));
  if (!decoded || !bytes.empty()) refuse("It starts as UTF-{} text, but is damaged.", 8 * width);
  return std::move(*decoded);
}

}  // namespace

std::optional<std::string> to_utf8(std::u32string_view text) {
  std::string result;
  for (const char32_t code : text) {
    if (!is_character(code)) return std::nullopt;
    unsigned rest = continuation_bytes(code);
    result += static_cast<char>(kLeadBits.at(rest) | code >> (6 * rest));
    while (rest-- > 0) result += static_cast<char>(0x80U | (code >> (6 * rest) & 0x3fU));
  }
  return result;
}

std::optional<std::u32string> from_utf8(std::string_view text) {
  std::u32string result;
  while (!text.empty()) {
    const auto at = [&](std::size_t index) { return static_cast<unsigned char>(text[index]); };
    unsigned rest = 0;
    while (rest < 3 && at(0) >= kLeadBits.at(rest + 1)) ++rest;
    if (text.size() <= rest) return std::nullopt;
    char32_t code = at(0) - kLeadBits.at(rest);
    for (std::size_t index = 1; index <= rest; ++index) {
      if ((at(index) & 0xc0U) != 0x80) return std::nullopt;
      code = code << 6U | (at(index) & 0x3fU);
    }
    if (!is_character(code) || continuation_bytes(code) != rest) return std::nullopt;
    result += code;
    text.remove_prefix(rest + 1);
  }
  return result;
}

std::string decode_text(std::string_view bytes) {
  const auto zero = [&](std::size_t index) { return index < bytes.size() && bytes[index] == 0; };
  if (zero(0) && zero(1)) return decode_wide(bytes, 4, true);
  if (zero(2) && zero(3)) return decode_wide(bytes, 4, false);
  if (zero(0) || bytes.starts_with("\xfe\xff"sv)) return decode_wide(bytes, 2, true);
  if (zero(1) || bytes.starts_with("\xff\xfe"sv)) return decode_wide(bytes, 2, false);
  return std::string(bytes.substr(bytes.starts_with("\xef\xbb\xbf"sv) ? 3 : 0));
}

}  // namespace ortlane::io
