#include <utf8.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <deque>
#include <nlohmann/json.hpp>

#include "io/formats.h"
#include "io/numbers.h"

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

/// Builds one tensor from nested lists, which arrive a token at a time.
class NestedLists {
 public:
  bool in_list() const { return !position_.empty(); }
  /// Such as "at [0,2]", for the next item.
  std::string where() const { return in_list() ? "at " + describe(position_) : "at the top"; }

  void open() {
    if (rank_ == position_.size()) {
      refuse("The lists are ragged: there is a list {}, where the first has a value.", where());
    }
    if (shape_.size() == position_.size()) add_dimension(shape_, -1);
    position_.push_back(0);
  }

  void close() {
    const std::int64_t length = position_.back();
    position_.pop_back();
    std::int64_t& size = shape_[position_.size()];
    if (size >= 0 && size != length) {
      refuse("The lists are ragged: the one {} has length {}, but the first has {}.", where(),
             length, size);
    }
    size = length;
    if (in_list()) ++position_.back();
  }

  /// `written_as` is bool, int64 or float64.
  void add_number(Number value, DType written_as) {
    add_value(false);
    numbers_.push_back(value);
    has_integer_ |= written_as == DType::int64;
    has_float_ |= written_as == DType::float64;
  }

  void add_string(std::string value) {
    add_value(true);
    strings_.push_back(std::move(value));
  }

  /// The type is bool, string, the first of int64 and uint64 that holds every number, or float64.
  Tensor finish() {
    if (!strings_.empty()) {
      Tensor tensor = Tensor::empty(DType::string, shape_);
      std::ranges::move(strings_, tensor.values<std::string>().begin());
      return tensor;
    }
    DType dtype = DType::float64;
    if (!has_float_ && !numbers_.empty()) {
      const auto [least, greatest] = std::ranges::minmax(numbers_);
      if (least >= 0) dtype = DType::uint64;
      if (greatest <= INT64_MAX) dtype = has_integer_ ? DType::int64 : DType::boolean;
    }
    Tensor tensor = Tensor::empty(dtype, shape_);
    for (std::size_t index = 0; index < numbers_.size(); ++index) {
      const Number value = numbers_[index];
      if (!store_number(tensor, index, value) ||
          (load_number(tensor.view(), index) != value && !std::isnan(value.nearest()))) {
        refuse(
            "The integer {} at {} would change: the numbers beside it need float64, which "
            "cannot hold it.",
            describe_number(value, DType::int64), describe_position(shape_, index));
      }
    }
    return tensor;
  }

 private:
  void add_value(bool is_string) {
    if (position_.size() < shape_.size()) {
      refuse("The lists are ragged: there is a value {}, where the first has a list.", where());
    }
    if (is_string ? !numbers_.empty() : !strings_.empty()) {
      refuse("Strings and numbers are mixed {}.", where());
    }
    rank_ = position_.size();
    if (in_list()) ++position_.back();
  }

  Shape shape_;     ///< -1 along an axis whose first list is still open.
  Shape position_;  ///< The items so far in each open list.
  std::optional<std::size_t> rank_;
  std::vector<Number> numbers_;
  std::vector<std::string> strings_;
  bool has_integer_ = false;
  bool has_float_ = false;
};

/// Takes the parser's events, so that no tree is built and deep nesting is refused at once.
class Handler {
 public:
  explicit Handler(std::deque<NonFinite> non_finite) : non_finite_(std::move(non_finite)) {}

  std::vector<NamedTensor> take() { return std::move(tensors_); }
  const std::string& name() const { return name_; }

  bool null() { refuse("There is a null {}. Write a number, or NaN.", lists_.where()); }
  bool binary(nlohmann::json::binary_t& /*bytes*/) { return false; }

  bool boolean(bool value) {
    lists_.add_number(value ? 1 : 0, DType::boolean);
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
    lists_.add_number(value, DType::float64);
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
      lists_.add_number(non_finite_.front().value, DType::float64);
      non_finite_.pop_front();
    } else {
      lists_.add_number(value, DType::int64);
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
  // The parser would take a zero byte for the end, and ignore the rest.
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
