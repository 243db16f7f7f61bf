#include <cstring>

#include "core/storage.h"
#include "io/formats.h"
#include "io/numbers.h"
#include "onnx/proto.h"
#include "onnx/wire.h"

namespace ortlane::io {
namespace {

/// A repeated field, and how each of its values is encoded.
struct List {
  proto::Field number;
  wire::Type type;
};

List list_for(DType dtype) {
  switch (dtype) {
    case DType::float32:
    case DType::complex64: return {proto::kTensorFloats, wire::Type::fixed32};
    case DType::float64:
    case DType::complex128: return {proto::kTensorDoubles, wire::Type::fixed64};
    case DType::int64: return {proto::kTensorInt64s, wire::Type::varint};
    case DType::uint32:
    case DType::uint64: return {proto::kTensorUint64s, wire::Type::varint};
    case DType::string: return {proto::kTensorStrings, wire::Type::bytes};
    default: return {proto::kTensorInt32s, wire::Type::varint};
  }
}

[[noreturn]] void refuse_other_message() {
  refuse("It is not an ONNX TensorProto. Save one tensor with onnx.save_tensor.");
}

const wire::Field& expect(const wire::Field& field, wire::Type type) {
  if (field.type != type) refuse_other_message();
  return field;  // NOLINT(bugprone-return-const-ref-from-parameter): callers pass a named field
}

/// Calls `action` with each value, whether the values are packed, single or a mix of both.
template <class Action>
void for_each(std::string_view message, List list, const Action& action) {
  wire::Reader reader(message);
  while (auto field = reader.next()) {
    if (field->number != list.number) continue;
    if (field->type == list.type) {
      action(*field);
      continue;
    }
    for (wire::Reader packed(expect(*field, wire::Type::bytes).bytes); !packed.at_end();) {
      field->integer = list.type == wire::Type::varint
                           ? packed.varint()
                           : packed.fixed(list.type == wire::Type::fixed32 ? 4 : 8);
      action(*field);
    }
  }
}

/// Whether nothing is lost by keeping `bytes` of a value. Some writers store bit patterns signed.
bool fits(std::uint64_t value, std::size_t bytes, DType dtype) {
  if (bytes == 8) return true;
  const std::uint64_t range = std::uint64_t{1} << (8 * bytes);
  const bool as_signed = value + range / 2 < range;
  if (dtype == DType::int8 || dtype == DType::int16 || dtype == DType::int32) return as_signed;
  return value < range || (as_signed && !(is_integer(dtype) && bit_width(dtype) >= 8));
}

Tensor read_typed_data(std::string_view message, DType dtype, const Shape& shape) {
  // A value is half of a complex number, and a whole byte of the types that are packed.
  const std::size_t value_bytes = (bit_width(dtype) + 7) / 8 / (is_complex(dtype) ? 2 : 1);
  const std::size_t needed = tensor_bytes(dtype, shape) / value_bytes;
  std::size_t count = 0;
  for_each(message, list_for(dtype), [&](const wire::Field&) { ++count; });
  if (count != needed) {
    refuse("{} {} needs {} values, but it has {}.", to_string(dtype), describe(shape), needed,
           count);
  }
  Tensor tensor = Tensor::empty(dtype, shape);
  std::size_t index = 0;
  for_each(message, list_for(dtype), [&](const wire::Field& value) {
    if (dtype == DType::string) {
      tensor.values<std::string>()[index] = value.bytes;
    } else if (fits(value.integer, value_bytes, dtype)) {
      std::memcpy(static_cast<char*>(tensor.data()) + index * value_bytes, &value.integer,
                  value_bytes);
    } else {
      refuse("Its value number {} is {}, which is no {}.", index,
             static_cast<std::int64_t>(value.integer), to_string(dtype));
    }
    ++index;
  });
  return tensor;
}

Tensor read_raw_data(std::string_view data, DType dtype, const Shape& shape) {
  if (dtype == DType::string) refuse("Its strings are in raw_data, where ONNX allows none.");
  if (const std::size_t needed = tensor_bytes(dtype, shape); needed != data.size()) {
    refuse("{} {} needs {} bytes of data, but it has {}.", to_string(dtype), describe(shape),
           needed, data.size());
  }
  return Tensor::copy_of({data.data(), dtype, shape});
}

}  // namespace

NamedTensor read_tensor_proto(std::string_view message) try {
  std::string name;
  std::uint64_t type = 0;
  std::string_view raw;
  wire::Reader reader(message);
  while (const auto field = reader.next()) {
    switch (field->number) {
      case proto::kTensorType: type = expect(*field, wire::Type::varint).integer; break;
      case proto::kTensorName: name = expect(*field, wire::Type::bytes).bytes; break;
      case proto::kTensorRaw: raw = expect(*field, wire::Type::bytes).bytes; break;
      case proto::kTensorSegment: refuse_other_message();  // A SequenceProto has its tensors here.
      case proto::kTensorLocation:
        if (field->integer != 0) refuse("Its data is in an external file. Save it in the tensor.");
        break;
      default: break;
    }
  }
  if (type == 0) refuse_other_message();
  if (type > INT32_MAX || bit_width(static_cast<DType>(type)) == 0) {
    refuse("Its element type {} is not known.", type);
  }
  const auto dtype = static_cast<DType>(type);
  Shape shape;
  for_each(message, {proto::kTensorDims, wire::Type::varint}, [&](const wire::Field& size) {
    add_dimension(shape, static_cast<std::int64_t>(size.integer));
  });
  const Tensor tensor =
      raw.empty() ? read_typed_data(message, dtype, shape) : read_raw_data(raw, dtype, shape);
  if (dtype == DType::boolean) normalize_booleans(tensor);
  return {name, tensor};
} catch (const Error& error) {
  if (error.code() != ErrorCode::invalid_model) throw;
  refuse("It is damaged, cut short or not an ONNX TensorProto: {}.", error.what());
}

}  // namespace ortlane::io
