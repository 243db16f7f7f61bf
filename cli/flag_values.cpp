#include "flag_values.h"

#include <algorithm>
#include <limits>
#include <optional>

#include "commands.h"
#include "core/errors.h"
#include "core/setting.h"
#include "core/text.h"

namespace ortlane {
namespace {

constexpr int kMaxCallers = 1024;
constexpr std::int64_t kMaxBatch = 1 << 20;
constexpr double kMaxSeconds = 86400;

[[noreturn]] void refuse(std::string_view flag, std::string_view wanted, std::string_view text) {
  throw UsageError(format("{} must be {}, not {}.", flag, wanted, quote(text)));
}

template <class T>
std::optional<T> parse_within(std::string_view text, T least, T greatest) {
  const auto value = parse_number<T>(text);
  return value && *value >= least && *value <= greatest ? value : std::nullopt;
}

template <class T>
std::optional<std::vector<T>> parse_list(std::string_view text, std::string_view separators,
                                         T least, T greatest) {
  std::vector<T> values;
  while (true) {
    const auto end = text.find_first_of(separators);
    const auto value = parse_within(text.substr(0, end), least, greatest);
    if (!value) return std::nullopt;
    values.push_back(*value);
    if (end == std::string_view::npos) return values;
    text.remove_prefix(end + 1);
  }
}

}  // namespace

std::string flag_of(std::string_view option) {
  std::string flag = format("--{}", option);
  std::ranges::replace(flag, '_', '-');
  return flag;
}

bool is_switch(const OptionInfo& option) { return option.placeholder == "BOOL"; }

std::vector<std::string> with_switch_values(std::span<const std::string> words) {
  const auto is_bare = [&](std::size_t at) {
    const auto named = [&](const OptionInfo& option) {
      return is_switch(option) && flag_of(option.name) == words[at];
    };
    const std::string next = at + 1 < words.size() ? words[at + 1] : "";
    return std::ranges::any_of(option_list(), named) && next != "true" && next != "false" &&
           next != "1" && next != "0";
  };
  std::vector<std::string> spelled;
  for (std::size_t at = 0; at < words.size(); ++at) {
    spelled.push_back(format("{}{}", words[at], is_bare(at) ? "=true" : ""));
  }
  return spelled;
}

void set_option(Options& options, std::string_view option, std::string_view text) {
  try {
    options.set(option, option == "device" ? lower_case(std::string(text)) : text);
  } catch (const Error& error) {
    throw UsageError(format("{}: {}", flag_of(option), error.what()));
  }
}

void add_shape(std::vector<Shapes>& rotation, std::string_view text) {
  const auto split = text.rfind('=');  // A name may hold one, and sizes cannot.
  std::optional<Shape> shape;
  if (split != std::string_view::npos && split > 0) {
    const auto sizes = text.substr(split + 1);
    shape = sizes.empty() ? Shape() : parse_list<std::int64_t>(sizes, "x,", 0, INT64_MAX);
  }
  if (!shape) refuse("--shape", "NAME=SIZES, such as x=1x3x224x224", text);
  const std::string name(text.substr(0, split));
  if (rotation.empty() || rotation.back().contains(name)) rotation.emplace_back();
  rotation.back().emplace(name, std::move(*shape));
}

std::vector<int> parse_callers(std::string_view text) {
  auto callers = parse_list(text, ",", 1, kMaxCallers);
  if (!callers) refuse("--callers", format("counts from 1 to {}, such as 1,8", kMaxCallers), text);
  return std::move(*callers);
}

std::vector<std::int64_t> parse_batches(std::string_view text) {
  auto batches = parse_list<std::int64_t>(text, ",", 1, kMaxBatch);
  if (!batches) refuse("--batch", format("sizes from 1 to {}, such as 1,4,16", kMaxBatch), text);
  return std::move(*batches);
}

double parse_seconds(std::string_view text) {
  const auto seconds = parse_within(text, std::numeric_limits<double>::min(), kMaxSeconds);
  if (!seconds) refuse("--seconds", format("above 0 and at most {}", kMaxSeconds), text);
  return *seconds;
}

std::chrono::nanoseconds parse_budget(std::string_view text) {
  std::chrono::nanoseconds budget{};
  ignore_errors([&] { budget = Setting{"budget", text}.duration(); });
  if (budget.count() == 0) refuse("--budget", "a time above 0, such as 90s", text);
  return budget;
}

std::int64_t parse_max_integer(std::string_view text) {
  const auto value = parse_within<std::int64_t>(text, 0, INT64_MAX);
  if (!value) refuse("--max-integer", "a whole number, 0 or more", text);
  return *value;
}

}  // namespace ortlane
