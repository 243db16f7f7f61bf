#include "summary.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "core/shapes.h"
#include "core/storage.h"
#include "core/text.h"

namespace ortlane {
namespace {

using io::Number;

constexpr std::size_t kShownValues = 8;
constexpr std::size_t kShownItems = 3;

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

// NOLINTNEXTLINE(misc-no-recursion): only as deep as the model's declared type.
std::string value_text(const Value& value, const std::string& indent) {
  if (value.kind() == Value::Kind::none) return "none\n";
  if (value.kind() == Value::Kind::tensor) return TensorDigest(value.tensor()).text(indent);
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
  if (std::isnan(value.nearest())) return "NaN";
  if (std::isinf(value.nearest())) return value > 0 ? "Infinity" : "-Infinity";
  if (dtype == DType::boolean) return value != 0;
  if (!io::is_integer(dtype)) return value.nearest();
  return value < 0 ? Json(value.as_integer<std::int64_t>())
                   : Json(value.as_integer<std::uint64_t>());
}

Json element_json(const TensorView& tensor, std::size_t index) {
  if (tensor.dtype() == DType::string) return tensor.values<std::string>()[index];
  const auto part = [&](std::size_t at) {
    return number_json(io::load_number(tensor, at), tensor.dtype());
  };
  if (!io::is_complex(tensor.dtype())) return part(index);
  return Json::array({part(2 * index), part(2 * index + 1)});
}

Json tensor_json(const Tensor& tensor, bool with_values) {
  Json json = TensorDigest(tensor).json();
  if (with_values) {
    Json& values = json["values"] = Json::array();
    for (std::size_t index = 0; index < tensor.size(); ++index) {
      values.push_back(element_json(tensor.view(), index));
    }
  }
  return json;
}

// NOLINTNEXTLINE(misc-no-recursion): as above.
Json value_json(const Value& value, bool with_values) {
  Json json{{"kind", to_string(value.kind())}};
  switch (value.kind()) {
    case Value::Kind::none: break;
    case Value::Kind::tensor: json.update(tensor_json(value.tensor(), with_values)); break;
    case Value::Kind::map:
      json["keys"] = tensor_json(value.map_keys(), with_values);
      json["values"] = tensor_json(value.map_values(), with_values);
      break;
    case Value::Kind::sequence:
      json["items"] = Json::array();
      for (const auto& item : value.items()) json["items"].push_back(value_json(item, with_values));
  }
  return json;
}

}  // namespace

TensorDigest::TensorDigest(DType dtype, Shape shape)
    : shape_(std::move(shape)),
      size_(std::accumulate(shape_.begin(), shape_.end(), std::size_t{1}, std::multiplies())),
      first_(Tensor::empty(dtype, {static_cast<std::int64_t>(std::min(size_, kShownValues))})) {}

TensorDigest::TensorDigest(const Tensor& whole)
    : shape_(whole.shape()), size_(whole.size()), first_(whole) {
  measure(whole.view());
}

void TensorDigest::add(std::int64_t first_element, const Tensor& values) {
  measure(values.view());
  const std::int64_t shown =
      std::min(first_.shape()[0] - first_element, static_cast<std::int64_t>(values.size()));
  if (shown <= 0) return;
  copy_elements(flat_part(values, 0, shown).view(), flat_part(first_, first_element, shown));
}

void TensorDigest::measure(const TensorView& values) {
  if (values.dtype() == DType::string || io::is_complex(values.dtype())) return;
  measured_ += values.size();
  for (std::size_t index = 0; index < values.size(); ++index) {
    const Number value = io::load_number(values, index);
    if (std::isnan(value.nearest())) {
      ++nans_;
      continue;
    }
    if (!(value >= least_)) least_ = value;
    if (!(value <= greatest_)) greatest_ = value;
    sum_ += value.nearest();
  }
}

double TensorDigest::mean() const {
  return nans_ < measured_ ? static_cast<double>(sum_ / static_cast<long double>(measured_ - nans_))
                           : NAN;
}

std::string TensorDigest::text(const std::string& indent) const {
  const DType dtype = first_.dtype();
  const auto element = [&](std::size_t index) { return element_text(first_.view(), index); };
  std::string text = format("{} {}\n{}{}\n", to_string(dtype), describe(shape_), indent,
                            first_few(size_, element));
  if (measured_ > 1) {
    text += format("{}min {}, max {}, mean {:.6g}{}\n", indent, io::describe_number(least_, dtype),
                   io::describe_number(greatest_, dtype), mean(),
                   nans_ > 0 ? format(", without {} NaN", nans_) : "");
  }
  return text;
}

Json TensorDigest::json() const {
  Json json{{"dtype", to_string(first_.dtype())}, {"shape", shape_}};
  if (measured_ > 0) {
    json["min"] = number_json(least_, first_.dtype());
    json["max"] = number_json(greatest_, first_.dtype());
    json["mean"] = number_json(mean(), DType::float64);
    json["nan_count"] = nans_;
  }
  return json;
}

Summary::Summary(const Outputs& outputs) {
  for (const auto& [name, value] : outputs) add(name, value);
}

void Summary::add(std::string name, std::variant<Value, TensorDigest> output) {
  outputs_.emplace_back(std::move(name), std::move(output));
}

std::string Summary::text() const {
  std::string text;
  for (const auto& [name, output] : outputs_) {
    const auto* digest = std::get_if<TensorDigest>(&output);
    text += format("{}: {}", printable(name),
                   digest ? digest->text("  ") : value_text(std::get<Value>(output), "  "));
  }
  return text;
}

Json Summary::json(bool with_values) const {
  Json list = Json::array();
  for (const auto& [name, output] : outputs_) {
    const auto* digest = std::get_if<TensorDigest>(&output);
    list.push_back({{"name", name}, {"kind", to_string(Value::Kind::tensor)}});
    list.back().update(digest ? digest->json() : value_json(std::get<Value>(output), with_values));
  }
  return list;
}

}  // namespace ortlane
