#include "values.h"

#include "arrays.h"
#include "ortlane/error.h"
#include "text.h"

namespace ortlane::python {
namespace {

nb::dict dict_from_map(const Value& map) {
  const nb::list keys(array_from_tensor(map.map_keys()).attr("tolist")());
  const nb::list values(array_from_tensor(map.map_values()).attr("tolist")());
  nb::dict entries;
  for (std::size_t index = 0; index < keys.size(); ++index) {
    entries[nb::object(keys[index])] = values[index];
  }
  return entries;
}

}  // namespace

bool all_dense_arrays(nb::handle inputs) {
  if (!PyDict_CheckExact(inputs.ptr())) return false;
  for (const auto [name, object] : nb::borrow<nb::dict>(inputs)) {
    if (!is_dense_array(object)) return false;
  }
  return true;
}

Inputs Reader::inputs(const nb::dict& named) {
  Inputs inputs;
  inputs.reserve(named.size());
  held_.reserve(named.size());
  for (const auto [key, object] : named) {
    const std::string name = from_str(key, "An input's name");
    try {
      inputs.emplace_back(name, value(object));
    } catch (const Error& failure) {
      throw Error(failure.code(), "Input \"" + name + "\" cannot be passed. " + failure.what());
    }
  }
  return inputs;
}

Tensor Reader::tensor(nb::handle object) {
  held_.push_back(nb::borrow(object));
  if (!nb::isinstance<DeviceTensor>(object)) return tensor_from_array(object);
  auto& on_device = nb::cast<DeviceTensor&>(object);
  on_device.keep(stream_);
  return on_device.tensor();
}

Value Reader::value(nb::handle object) {
  if (object.is_none()) return {};
  if (nb::isinstance<nb::tuple>(object)) return Value::map(tensor(object[0]), tensor(object[1]));
  if (!nb::isinstance<nb::list>(object)) return tensor(object);
  std::vector<Value> items;
  for (const nb::handle item : object) items.push_back(value(item));
  return Value::sequence(std::move(items));
}

nb::object to_python(const Value& value, const CallersStream& stream) {
  switch (value.kind()) {
    case Value::Kind::tensor: {
      if (value.tensor().location().on_host()) return array_from_tensor(value.tensor());
      DeviceTensor on_device(value.tensor());
      on_device.keep(stream);
      return nb::cast(std::move(on_device));
    }
    case Value::Kind::sequence: {
      nb::list items;
      for (const Value& item : value.items()) items.append(to_python(item, stream));
      return items;
    }
    case Value::Kind::map: return dict_from_map(value);
    case Value::Kind::none: break;
  }
  return nb::none();
}

}  // namespace ortlane::python
