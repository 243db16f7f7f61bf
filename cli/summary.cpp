#include "summary.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>

#include "core/text.h"
#include "io/numbers.h"

namespace ortlane {
namespace {

using io::Number;

constexpr std::size_t kShownValues = 8;
constexpr std::size_t kShownItems = 3;

/// Leaves out NaNs, so that one of them does not hide the rest.
struct Statistics {
  Number least = NAN;
  Number greatest = NAN;
  Number mean = NAN;
  std::size_t nans = 0;
};

std::optional<Statistics> measure(const TensorView& tensor) {
  if (tensor.size() == 0 || tensor.dtype() == DType::string || io::is_complex(tensor.dtype())) {
    return std::nullopt;
  }
  Statistics found;
  Number sum = 0;
  for (std::size_t index = 0; index < tensor.size(); ++index) {
    const Number value = io::load_number(tensor, index);
    if (std::isnan(value)) {
      ++found.nans;
      continue;
    }
    if (!(value >= found.least)) found.least = value;
    if (!(value <= found.greatest)) found.greatest = value;
    sum += value;
  }
  if (found.nans < tensor.size())
    found.mean = sum / static_cast<Number>(tensor.size() - found.nans);
  return found;
}

std::string element_text(const TensorView& tensor, std::size_t index) {
  if (tensor.dtype() == DType::string) return quote(tensor.values<std::string>()[index]);
  const auto part = [&](std::size_t at) {
    return io::describe_number(io::load_number(tensor, at), tensor.dtype());
  };
  if (!io::is_complex(tensor.dtype())) return part(index);
  const std::string imaginary = part(2 * index + 1);
  return format("{}{}{}j", part(2 * index), imaginary.starts_with('-') ? "" : "+", imaginary);
}

template <class Item>
std::string first_few(std::size_t count, const Item& item) {
  std::vector<std::string> shown;
  for (std::size_t index = 0; index < std::min(count, kShownValues); ++index) {
    shown.push_back(item(index));
  }
  if (count > kShownValues) shown.emplace_back("...");
  return shown.empty() ? "empty" : join(shown);
}

std::string tensor_text(const TensorView& tensor, const std::string& indent) {
  const auto element = [&](std::size_t index) { return element_text(tensor, index); };
  std::string text =
      format("{}\n{}{}\n", describe(tensor), indent, first_few(tensor.size(), element));
  if (const auto found = measure(tensor); found && tensor.size() > 1) {
    text += format("{}min {}, max {}, mean {:.6g}{}\n", indent,
                   io::describe_number(found->least, tensor.dtype()),
                   io::describe_number(found->greatest, tensor.dtype()), found->mean,
                   found->nans > 0 ? format(", without {} NaN", found->nans) : "");
  }
  return text;
}

// NOLINTNEXTLINE(misc-no-recursion): only as deep as the model's declared type.
std::string value_text(const Value& value, const std::string& indent) {
  if (value.kind() == Value::Kind::none) return "none\n";
  if (value.kind() == Value::Kind::tensor) return tensor_text(value.tensor().view(), indent);
  if (value.kind() == Value::Kind::map) {
    const TensorView& keys = value.map_keys().view();
    const TensorView& values = value.map_values().view();
    const auto entry = [&](std::size_t index) {
      return element_text(keys, index) + ": " + element_text(values, index);
    };
    return format("map of {}, {} to {}\n{}{}\n", keys.size(), to_string(keys.dtype()),
                  to_string(values.dtype()), indent, first_few(keys.size(), entry));
  }
  const auto& items = value.items();
  std::string text = format("sequence of {}\n", items.size());
  for (std::size_t index = 0; index < std::min(items.size(), kShownItems); ++index) {
    text += format("{}{}: {}", indent, index, value_text(items[index], indent + "  "));
  }
  return items.size() > kShownItems ? text + indent + "...\n" : text;
}

Json number_json(Number value, DType dtype) {
  // JSON has no such numbers. Python's float() and JavaScript's Number() read these words.
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  if (dtype == DType::boolean) return value != 0;
  if (!io::is_integer(dtype)) return static_cast<double>(value);
  return value < 0 ? Json(static_cast<std::int64_t>(value))
                   : Json(static_cast<std::uint64_t>(value));
}

Json element_json(const TensorView& tensor, std::size_t index) {
  if (tensor.dtype() == DType::string) return tensor.values<std::string>()[index];
  const auto part = [&](std::size_t at) {
    return number_json(io::load_number(tensor, at), tensor.dtype());
  };
  if (!io::is_complex(tensor.dtype())) return part(index);
  return Json::array({part(2 * index), part(2 * index + 1)});
}

Json tensor_json(const TensorView& tensor, bool with_values) {
  Json json{{"dtype", to_string(tensor.dtype())}, {"shape", tensor.shape()}};
  if (const auto found = measure(tensor)) {
    json["min"] = number_json(found->least, tensor.dtype());
    json["max"] = number_json(found->greatest, tensor.dtype());
    json["mean"] = number_json(found->mean, DType::float64);
    json["nan_count"] = found->nans;
  }
  if (with_values) {
    Json& values = json["values"] = Json::array();
    for (std::size_t index = 0; index < tensor.size(); ++index) {
      values.push_back(element_json(tensor, index));
    }
  }
  return json;
}

// NOLINTNEXTLINE(misc-no-recursion): as above.
Json value_json(const Value& value, bool with_values) {
  Json json{{"kind", to_string(value.kind())}};
  switch (value.kind()) {
    case Value::Kind::none: break;
    case Value::Kind::tensor: json.update(tensor_json(value.tensor().view(), with_values)); break;
    case Value::Kind::map:
      json["keys"] = tensor_json(value.map_keys().view(), with_values);
      json["values"] = tensor_json(value.map_values().view(), with_values);
      break;
    case Value::Kind::sequence:
      json["items"] = Json::array();
      for (const auto& item : value.items()) json["items"].push_back(value_json(item, with_values));
  }
  return json;
}

}  // namespace

std::string summarize(const Outputs& outputs) {
  std::string text;
  for (const auto& [name, value] : outputs) {
    text += format("{}: {}", printable(name), value_text(value, "  "));
  }
  return text;
}

Json summarize_as_json(const Outputs& outputs, bool with_values) {
  Json list = Json::array();
  for (const auto& [name, value] : outputs) {
    list.push_back(Json{{"name", name}});
    list.back().update(value_json(value, with_values));
  }
  return list;
}

}  // namespace ortlane
