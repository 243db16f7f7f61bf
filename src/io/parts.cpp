#include "io/parts.h"

#include <set>

#include "io/checks.h"

namespace ortlane::io {
namespace {

// NOLINTNEXTLINE(misc-no-recursion): only as deep as the model's declared type.
void add_parts(const std::string& name, const Value& value, std::vector<NamedTensor>& parts) {
  switch (value.kind()) {
    case Value::Kind::none: break;
    case Value::Kind::tensor: parts.push_back({name, value.tensor()}); break;
    case Value::Kind::map:
      parts.push_back({name + "/keys", value.map_keys()});
      parts.push_back({name + "/values", value.map_values()});
      break;
    case Value::Kind::sequence:
      for (std::size_t index = 0; index < value.items().size(); ++index) {
        add_parts(format("{}/{}", name, index), value.items()[index], parts);
      }
  }
}

/// A tensor or a map: the port's value, or one item of it.
Value join_item(const Port& port, const std::string& name, const FindPart& find) {
  if (port.key_dtype == DType::undefined) {
    const auto tensor = find(name, port.dtype);
    return tensor ? *tensor : Value();
  }
  const auto keys = find(name + "/keys", port.key_dtype);
  const auto values = find(name + "/values", port.dtype);
  if (keys && values) return Value::map(*keys, *values);
  if (!keys && !values) return {};
  refuse("The map {} needs {} too.", quote(name), quote(name + (keys ? "/values" : "/keys")));
}

}  // namespace

std::vector<NamedTensor> split_into_parts(const Outputs& outputs) {
  std::vector<NamedTensor> parts;
  for (const auto& [name, value] : outputs) add_parts(name, value, parts);
  std::set<std::string_view> names;
  for (const auto& part : parts) {
    if (!names.insert(part.name).second) {
      refuse("Two results would both be saved as {}. Ask for one output at a time.",
             quote(part.name));
    }
  }
  return parts;
}

bool is_part_of(const Port& port, std::string_view name) {
  const bool has_parts = port.kind == Value::Kind::sequence || port.kind == Value::Kind::map;
  return has_parts ? name.starts_with(port.name + '/') : name == port.name;
}

Value join_parts(const Port& port, const FindPart& find) {
  if (port.kind != Value::Kind::sequence) return join_item(port, port.name, find);
  std::vector<Value> items;
  while (true) {
    Value item = join_item(port, format("{}/{}", port.name, items.size()), find);
    if (item.kind() == Value::Kind::none) break;
    items.push_back(std::move(item));
  }
  return items.empty() ? Value() : Value::sequence(std::move(items));
}

}  // namespace ortlane::io
