#include "core/setting.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/text.h"

namespace ortlane {
namespace {

using Words = std::vector<std::string_view>;

constexpr std::size_t kMaxRank = 32;

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

/// Splits at each `separator` that is outside square brackets.
Words split(std::string_view text, char separator) {
  Words parts;
  std::size_t start = 0;
  std::ptrdiff_t depth = 0;
  for (std::size_t at = 0; at <= text.size(); ++at) {
    if (at == text.size() || (text[at] == separator && depth == 0)) {
      parts.push_back(trimmed(text.substr(start, at - start)));
      start = at + 1;
    } else if (text[at] == '[' || text[at] == ']') {
      depth += text[at] == '[' ? 1 : -1;
    }
  }
  return parts;
}

template <class T>
std::optional<T> parse(std::string_view text) {
  return parse_number<T>(text);
}

template <>
std::optional<bool> parse(std::string_view text) {
  return text == "true" || text == "false" ? std::optional(text == "true") : std::nullopt;
}

template <class T>
std::optional<std::vector<T>> parse_all(const Words& words) {
  std::vector<T> values;
  for (const std::string_view word : words) {
    const auto value = parse<T>(word);
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  return values;
}

template <class T>
T whole(const Setting& setting, std::string_view wanted = "a whole number, 0 or more") {
  const auto value = parse<T>(setting.text);
  if (!value || setting.text.starts_with('-')) setting.refuse(wanted);
  return *value;
}

/// A number, 0 or more, times the factor of the unit that follows it.
double quantity(const Setting& setting, std::string_view wanted,
                std::initializer_list<std::pair<std::string_view, double>> units) {
  std::string_view rest = setting.text;
  const double amount = take_number<double>(rest).value_or(-1);
  const std::string_view suffix = trimmed(rest);
  for (const auto& [unit, factor] : units) {
    if (suffix == unit && amount >= 0 && amount * factor < 0x1p62) {
      return amount * factor;
    }
  }
  setting.refuse(wanted);
}

/// Replaces each list by its items. Returns their common length, if all are lists and have one.
std::optional<std::int64_t> open_lists(Words& words) {
  Words items;
  std::optional<std::int64_t> length;
  for (const std::string_view word : words) {
    if (!word.starts_with('[') || !word.ends_with(']')) return std::nullopt;
    const std::string_view inside = trimmed(word.substr(1, word.size() - 2));
    const Words parts = inside.empty() ? Words() : split(inside, ',');
    if (length && *length != std::ssize(parts)) return std::nullopt;
    length = std::ssize(parts);
    items.insert(items.end(), parts.begin(), parts.end());
  }
  words = std::move(items);
  return length;
}

template <class T>
std::optional<Tensor> parse_tensor(const Words& words, const Shape& shape) {
  const auto values = parse_all<T>(words);
  if (!values) return std::nullopt;
  Tensor tensor = Tensor::empty(dtype_of<T>(), shape);
  std::ranges::copy(*values, tensor.values<T>().begin());
  return tensor;
}

/// A name, then each setting after a colon: numbers, a word, or nothing for 1.
template <class Processor>
Processor parse_processor(const Setting& setting, std::string_view wanted) {
  const Words parts = split(setting.text, ':');
  if (parts[0].empty()) setting.refuse(wanted);
  Processor made{std::string(parts[0])};
  for (const std::string_view part : std::span(parts).subspan(1)) {
    const auto at = part.find('=');
    const std::string label(part.substr(0, at));
    const std::string_view value = at == std::string_view::npos ? "1" : part.substr(at + 1);
    if (label.empty() || value.empty() || made.settings.contains(label) ||
        made.choices.contains(label)) {
      setting.refuse(wanted);
    }
    if (const auto numbers = parse_all<double>(split(value, ','))) {
      made.settings[label] = *numbers;
    } else {
      made.choices[label] = value;
    }
  }
  return made;
}

}  // namespace

void Setting::refuse(std::string_view wanted) const {
  fail(ErrorCode::invalid_argument, "The option {}{} must be {}, not {}.", name,
       key.empty() ? "" : " for " + quote(key), wanted, quote(text));
}

int Setting::small_count() const { return whole<int>(*this); }

std::int64_t Setting::count() const { return whole<std::int64_t>(*this); }

std::uint64_t Setting::large_count() const { return whole<std::uint64_t>(*this); }

std::vector<std::int64_t> Setting::sizes() const {
  auto values = parse_all<std::int64_t>(split(text, ','));
  if (!values || std::ranges::min(*values) < 1) refuse("sizes of 1 or more, such as 1,4,16");
  return std::move(*values);
}

DimensionRange Setting::range() const {
  const auto values = parse_all<std::int64_t>(split(text, ','));
  if (!values || values->size() < 2 || values->size() > 3)
    refuse("sizes such as 1,128 or 1,32,128");
  return {values->front(), (*values)[1], values->back()};
}

std::optional<int> Setting::axis() const {
  if (text == "none") return std::nullopt;
  return whole<int>(*this, "an axis, counted from 0, or none");
}

double Setting::real() const {
  const auto value = parse<double>(text);
  if (!value) refuse("a number");
  return *value;
}

bool Setting::flag() const {
  return text == "1" || (text != "0" && choice<bool>({"false", "true"}));
}

std::size_t Setting::bytes() const {
  // A lone letter is a power of two, as in Docker's and Java's limits.
  const std::initializer_list<std::pair<std::string_view, double>> units{
      {"", 1},         {"B", 1},        {"KB", 1e3},     {"MB", 1e6},   {"GB", 1e9},
      {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}, {"K", 0x1p10}, {"M", 0x1p20},
      {"G", 0x1p30},   {"k", 0x1p10},   {"m", 0x1p20},   {"g", 0x1p30}};
  return static_cast<std::size_t>(quantity(*this, "a size such as 4096, 500MB or 1.5GiB", units));
}

std::chrono::nanoseconds Setting::duration() const {
  return std::chrono::nanoseconds(std::llround(
      quantity(*this, "a time such as 500us, 2ms or 1.5s",
               {{"", 1e9}, {"s", 1e9}, {"ms", 1e6}, {"us", 1e3}, {"µs", 1e3}, {"ns", 1}})));
}

Preprocessor Setting::preprocessor() const {
  return parse_processor<Preprocessor>(
      *this, "a name and its settings, such as bit_planes or image:mean=0.5:std=0.2,0.3,0.2:bgr");
}

Postprocessor Setting::postprocessor() const {
  return parse_processor<Postprocessor>(
      *this, "a name and its settings, such as boxes or boxes:score_threshold=0.5:best_class");
}

Tensor Setting::tensor() const {
  Words words{trimmed(text)};
  Shape shape;
  while (shape.size() < kMaxRank) {
    const auto length = open_lists(words);
    if (!length) break;
    shape.push_back(*length);
  }
  auto made = parse_tensor<std::int64_t>(words, shape);
  // Integers that are too large for int64 would be rounded as floats.
  const auto is_integer = [](std::string_view word) {
    return word.find_first_not_of("-0123456789") == std::string_view::npos;
  };
  if (!std::ranges::all_of(words, is_integer)) made = parse_tensor<double>(words, shape);
  if (!made) made = parse_tensor<bool>(words, shape);
  if (!made) refuse("a number, true, false, or a list such as [1,2,3] or [[1,2],[3,4]]");
  return std::move(*made);
}

std::size_t Setting::index_in(std::initializer_list<std::string_view> words) const {
  std::vector<std::string> quoted;
  for (const auto word : words) {
    if (word == text) return quoted.size();
    quoted.push_back(quote(word));
  }
  refuse("one of " + join(quoted));
}

}  // namespace ortlane
