#include "io/json.h"

#include <utf8.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <deque>
#include <nlohmann/json.hpp>

#include "io/checks.h"
#include "io/json_lists.h"

namespace ortlane::io {
namespace {

/// Converts UTF-16 that starts with a byte-order mark, as Windows PowerShell writes it. Any other
/// text is taken as UTF-8, whose mark the parser skips.
std::string as_utf8(std::string_view bytes) try {
  const bool big_endian = bytes.starts_with("\xfe\xff");
  if (!big_endian && !bytes.starts_with("\xff\xfe")) return std::string(bytes);
  if (bytes.size() % 2 != 0) throw utf8::not_enough_room();
  std::u16string units(bytes.size() / 2 - 1, 0);
  bytes.copy(reinterpret_cast<char*>(units.data()), bytes.size(), 2);
  if (big_endian) {
    for (char16_t& unit : units) unit = std::rotl<std::uint16_t>(unit, 8);
  }
  return utf8::utf16to8(units);
} catch (const utf8::exception&) {
  refuse("It starts as UTF-16 text, but is damaged.");
}

/// A NaN or infinity, and how many numbers come before it in the file.
struct NonFinite {
  std::size_t ordinal = 0;
  double value = 0;
};

bool in_word(char letter) {
  return (letter >= '0' && letter <= '9') || (letter >= 'a' && letter <= 'z') ||
         (letter >= 'A' && letter <= 'Z') || letter == '.' || letter == '+' || letter == '-';
}

/// Python writes NaN and Infinity, which JSON lacks and the parser refuses. This overwrites each
/// with a zero of the same length, so that an error's column stays right.
std::deque<NonFinite> extract_non_finite(std::string& text) {
  std::deque<NonFinite> found;
  std::size_t numbers = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"') {
      for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\' ? 1 : 0;
    } else if (in_word(text[at])) {
      const std::size_t start = at;
      while (in_word(text[at + 1])) ++at;
      const std::string_view word(&text[start], at + 1 - start);
      if (word == "NaN" || word == "Infinity" || word == "-Infinity") {
        found.push_back({numbers, word == "NaN" ? NAN : (word[0] == '-' ? -INFINITY : INFINITY)});
        std::fill_n(&text[start], word.size(), ' ');
        text[start] = '0';
      }
      if (text[start] == '-' || (text[start] >= '0' && text[start] <= '9')) ++numbers;
    }
  }
  return found;
}

/// Takes the parser's events, so that no tree is built and deep nesting is refused at once.
class Handler {
 public:
  explicit Handler(std::deque<NonFinite> non_finite) : non_finite_(std::move(non_finite)) {}

  std::vector<NamedTensor> take() { return std::move(tensors_); }
  const std::string& name() const { return name_; }

  bool null() { refuse("There is a null {}. Write a number, or NaN.", lists_.where()); }
  bool binary(nlohmann::json::binary_t& /*bytes*/) { return false; }

  bool boolean(bool value) {
    lists_.add_boolean(value);
    return added();
  }

  bool number_integer(std::int64_t value) { return integer(value); }
  bool number_unsigned(std::uint64_t value) { return integer(value); }

  bool number_float(double value, const std::string& text) {
    // An integer beyond 64 bits arrives here, already rounded.
    if (text.find_first_of(".eE") == std::string::npos && format("{:.0f}", value) != text) {
      refuse("The integer {} {} does not fit in 64 bits.", text, lists_.where());
    }
    ++numbers_;
    lists_.add_float(value);
    return added();
  }

  bool string(std::string& value) {
    lists_.add_string(std::move(value));
    return added();
  }

  bool start_array(std::size_t /*size*/) {
    lists_.open();
    return true;
  }

  bool end_array() {
    lists_.close();
    return added();
  }

  bool start_object(std::size_t /*size*/) {
    if (std::exchange(in_object_, true) || lists_.in_list()) {
      refuse("There is an object {}, where a list or a value should be.", lists_.where());
    }
    return true;
  }

  bool key(std::string& name) {
    name_ = std::move(name);
    return true;
  }

  static bool end_object() { return true; }

  static bool parse_error(std::size_t /*byte*/, const std::string& /*token*/,
                          const nlohmann::json::exception& error) {
    constexpr std::size_t kMaxLength = 240;  // It quotes the last token, however long that is.
    const std::string_view message = error.what();
    refuse("It is not valid JSON: {}.",
           printable(message.substr(message.find("] ") + 2, kMaxLength)));
  }

 private:
  bool integer(Number value) {
    if (!non_finite_.empty() && non_finite_.front().ordinal == numbers_) {
      lists_.add_float(non_finite_.front().value);
      non_finite_.pop_front();
    } else {
      lists_.add_integer(value);
    }
    ++numbers_;
    return added();
  }

  bool added() {
    if (!lists_.in_list()) {
      Tensor tensor = std::exchange(lists_, {}).finish();
      tensors_.push_back({std::exchange(name_, {}), std::move(tensor), true});
    }
    return true;
  }

  std::deque<NonFinite> non_finite_;
  std::size_t numbers_ = 0;
  bool in_object_ = false;
  std::string name_;
  NestedLists lists_;
  std::vector<NamedTensor> tensors_;
};

}  // namespace

std::vector<NamedTensor> read_json(std::string_view bytes) {
  std::string text = as_utf8(bytes);
  // The parser would take it for the end, and ignore the rest.
  if (text.find('\0') != std::string::npos) {
    refuse(
        "It is not valid JSON: it has a zero byte. Save it as UTF-8, or as UTF-16 with a "
        "byte-order mark.");
  }
  Handler handler(extract_non_finite(text));
  try {
    nlohmann::json::sax_parse(text, &handler);
  } catch (const Error& error) {
    if (handler.name().empty()) throw;
    fail(error.code(), "Entry {}: {}", quote(handler.name()), error.what());
  }
  return handler.take();
}

}  // namespace ortlane::io
