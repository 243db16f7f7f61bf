#include "api/c/handles.h"

#include <bit>

#include "api/c/boundary.h"
#include "core/text.h"
#include "ortlane/dtype.h"
#include "ortlane/ortlane.h"

using namespace ortlane;
using namespace ortlane::c;

static_assert(ORTLANE_KIND_TENSOR == static_cast<int>(Value::Kind::tensor));
static_assert(ORTLANE_KIND_MAP == static_cast<int>(Value::Kind::map));

ortlane_value::ortlane_value(Value held) : value(std::move(held)) {
  if (value.kind() != Value::Kind::tensor || value.tensor().dtype() != DType::string) return;
  for (const std::string& element : value.tensor().values<std::string>()) {
    strings.push_back({element.c_str(), element.size()});
  }
}

ortlane_value_info ortlane_value::info() const {
  ortlane_value_info info{};
  info.kind = static_cast<ortlane_kind>(value.kind());
  if (value.kind() == Value::Kind::sequence) info.size = value.items().size();
  if (value.kind() == Value::Kind::map) info.size = value.map_keys().size();
  if (value.kind() != Value::Kind::tensor) return info;

  const Tensor& tensor = value.tensor();
  const bool is_text = tensor.dtype() == DType::string;
  info.dtype = static_cast<ortlane_dtype>(tensor.dtype());
  info.location = from_location(tensor.location());
  info.data = is_text ? const_cast<ortlane_string*>(strings.data()) : tensor.data();
  info.shape = tensor.shape().data();
  info.rank = tensor.shape().size();
  info.size = tensor.size();
  info.size_bytes = is_text ? std::span(strings).size_bytes() : tensor.size_bytes();
  return info;
}

Shape c::to_shape(const std::int64_t* shape, std::size_t rank) {
  const auto sizes = array(shape, rank, "shape");
  return {sizes.begin(), sizes.end()};
}

Location c::to_location(ortlane_location location) {
  if (location.kind == ORTLANE_CPU) return Location::cpu();
  if (location.kind < ORTLANE_CUDA || location.kind > ORTLANE_WEBGPU || location.index < 0) {
    fail(ErrorCode::invalid_argument,
         "A location must be ORTLANE_CPU, or ORTLANE_CUDA or the like with a GPU's index, not "
         "{{{}, {}}}.",
         location.kind, location.index);
  }
  return {static_cast<Location::Kind>(location.kind), location.index};
}

ortlane_location c::from_location(Location location) {
  return {static_cast<std::int32_t>(location.kind), location.index};
}

DType c::writable(DType dtype) {
  if (dtype == DType::string) {
    fail(ErrorCode::unsupported,
         "A string tensor cannot be written in place. Pass strings as a run's inputs, and read "
         "them from its results.");
  }
  return dtype;
}

Tensor c::copy_tensor(const void* data, DType dtype, Shape shape) {
  const TensorView view(data, dtype, std::move(shape));
  if (dtype != DType::string) return Tensor::copy_of(view);
  Tensor copy = Tensor::empty(dtype, view.shape());
  const auto* given = static_cast<const ortlane_string*>(data);
  for (std::string& element : copy.values<std::string>()) {
    const auto characters = array(given->data, given->size, "a string's data");
    element.assign(characters.begin(), characters.end());
    ++given;
  }
  return copy;
}

ortlane_error* ortlane_value_describe(const ortlane_value* value, ortlane_value_info* out) {
  return produce(out, [&] { return required(value, "value").info(); });
}

ortlane_error* ortlane_value_share(const ortlane_value* value, ortlane_value** out) {
  return produce(out, [&] { return new ortlane_value(required(value, "value")); });
}

void ortlane_value_free(ortlane_value* value) { destroy(value); }

ortlane_error* ortlane_tensor_empty(ortlane_dtype dtype, const int64_t* shape, size_t rank,
                                    ortlane_value** out) {
  return produce(out, [&] {
    return new ortlane_value(Tensor::empty(writable(DType{dtype}), to_shape(shape, rank)));
  });
}

ortlane_error* ortlane_tensor_copy(const void* data, ortlane_dtype dtype, const int64_t* shape,
                                   size_t rank, ortlane_value** out) {
  return produce(out, [&] {
    return new ortlane_value(copy_tensor(data, DType{dtype}, to_shape(shape, rank)));
  });
}

ortlane_error* ortlane_tensor_wrap(void* data, ortlane_dtype dtype, const int64_t* shape,
                                   size_t rank, ortlane_location location,
                                   ortlane_release_callback release, void* owner,
                                   ortlane_value** out) {
  if (out != nullptr) *out = nullptr;
  return guard([&] {
    const auto adopted = adopt(release, owner);
    required(out, "out");
    *out = new ortlane_value(Tensor::wrap(data, writable(DType{dtype}), to_shape(shape, rank),
                                          to_location(location), adopted));
  });
}

ortlane_error* ortlane_tensor_use_on(const ortlane_value* tensor, void* stream) {
  return guard([&] { required(tensor, "tensor").value.tensor().use_on(stream); });
}

ortlane_error* ortlane_tensor_to_host(const ortlane_value* tensor, ortlane_value** out) {
  return produce(
      out, [&] { return new ortlane_value(required(tensor, "tensor").value.tensor().to_host()); });
}

ortlane_error* ortlane_value_new_none(ortlane_value** out) {
  return produce(out, [] { return new ortlane_value(Value()); });
}

ortlane_error* ortlane_value_new_sequence(const ortlane_value* const* items, size_t count,
                                          ortlane_value** out) {
  return produce(out, [&] {
    std::vector<Value> values;
    for (const ortlane_value* item : array(items, count, "items")) {
      const Value& value = required(item, "an item").value;
      if (value.kind() != Value::Kind::tensor && value.kind() != Value::Kind::map) {
        fail(ErrorCode::invalid_argument, "A sequence holds tensors or maps, but item {} is a {}.",
             values.size(), to_string(value.kind()));
      }
      values.push_back(value);
    }
    return new ortlane_value(Value::sequence(std::move(values)));
  });
}

ortlane_error* ortlane_value_new_map(const ortlane_value* keys, const ortlane_value* values,
                                     ortlane_value** out) {
  return produce(out, [&] {
    return new ortlane_value(Value::map(required(keys, "keys").value.tensor(),
                                        required(values, "values").value.tensor()));
  });
}

ortlane_error* ortlane_value_item(const ortlane_value* sequence, size_t index,
                                  ortlane_value** out) {
  return produce(out, [&] {
    const auto& items = required(sequence, "sequence").value.items();
    if (index >= items.size()) {
      fail(ErrorCode::invalid_argument, "There is no item {}: there are {}.", index, items.size());
    }
    return new ortlane_value(items[index]);
  });
}

ortlane_error* ortlane_value_map_keys(const ortlane_value* map, ortlane_value** out) {
  return produce(out, [&] { return new ortlane_value(required(map, "map").value.map_keys()); });
}

ortlane_error* ortlane_value_map_values(const ortlane_value* map, ortlane_value** out) {
  return produce(out, [&] { return new ortlane_value(required(map, "map").value.map_values()); });
}

const char* ortlane_dtype_name(ortlane_dtype dtype) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the names are literals
  return ortlane_dtype_bits(dtype) > 0 ? to_string(DType{dtype}).data() : nullptr;
}

ortlane_dtype ortlane_dtype_parse(const char* name) {
  if (name == nullptr) return ORTLANE_UNDEFINED;
  return static_cast<ortlane_dtype>(parse_dtype(name).value_or(DType::undefined));
}

size_t ortlane_dtype_bits(ortlane_dtype dtype) {
  return dtype == ORTLANE_STRING ? 8 * sizeof(ortlane_string) : bit_width(DType{dtype});
}

uint16_t ortlane_float16_from_float(float value) { return Float16(value).bits; }
float ortlane_float16_to_float(uint16_t bits) { return float(std::bit_cast<Float16>(bits)); }
uint16_t ortlane_bfloat16_from_float(float value) { return BFloat16(value).bits; }
float ortlane_bfloat16_to_float(uint16_t bits) { return float(std::bit_cast<BFloat16>(bits)); }
