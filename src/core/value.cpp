#include "ortlane/value.h"

#include "core/text.h"
#include "ortlane/port.h"

namespace ortlane {

std::string_view to_string(Value::Kind kind) {
  switch (kind) {
    case Value::Kind::tensor: return "tensor";
    case Value::Kind::sequence: return "sequence";
    case Value::Kind::map: return "map";
    case Value::Kind::none: break;
  }
  return "none";
}

Value Value::sequence(std::vector<Value> items) {
  Value value;
  value.kind_ = Kind::sequence;
  value.items_ = std::move(items);
  return value;
}

Value Value::map(Tensor keys, Tensor values) {
  if (keys.shape().size() != 1 || keys.shape() != values.shape()) {
    fail(ErrorCode::invalid_argument, "A map needs two lists of one length, not {} and {}.",
         describe(keys.shape()), describe(values.shape()));
  }
  Value value = sequence({std::move(keys), std::move(values)});
  value.kind_ = Kind::map;
  return value;
}

void Value::expect(Kind kind) const {
  if (kind != kind_) {
    fail(ErrorCode::invalid_argument, "The value's kind is {}, not {}.", to_string(kind_),
         to_string(kind));
  }
}

const Tensor& Value::tensor() const {
  expect(Kind::tensor);
  return tensor_;
}

const std::vector<Value>& Value::items() const {
  expect(Kind::sequence);
  return items_;
}

const Tensor& Value::map_keys() const {
  expect(Kind::map);
  return items_[0].tensor();
}

const Tensor& Value::map_values() const {
  expect(Kind::map);
  return items_[1].tensor();
}

const Value& Outputs::value(std::string_view name) const {
  for (const auto& item : items_) {
    if (item.name == name) return item.value;
  }
  fail(ErrorCode::invalid_argument, "There is no result {}. The results are {}.", quote(name),
       list_names(items_, &Output::name));
}

const Output& Outputs::at(std::size_t index) const {
  if (index >= items_.size()) {
    fail(ErrorCode::invalid_argument, "There is no result {}: there are {}.", index, items_.size());
  }
  return items_[index];
}

std::string describe(const Port& port) {
  if (port.kind != Value::Kind::tensor) return port.type;
  if (!port.shape) return format("{} of any shape", to_string(port.dtype));
  std::vector<std::string> sizes;
  for (const auto& [size, name] : *port.shape) {
    if (size >= 0) {
      sizes.push_back(std::to_string(size));
    } else {
      sizes.push_back(name.empty() ? "?" : printable(name));
    }
  }
  return format("{} [{}]", to_string(port.dtype), join(sizes, ","));
}

}  // namespace ortlane
