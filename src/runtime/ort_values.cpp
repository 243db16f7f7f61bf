#include "runtime/ort_values.h"

#include <algorithm>
#include <array>

#include "core/storage.h"
#include "core/text.h"
#include "onnx/messages.h"
#include "onnx/proto.h"
#include "platform/lifetime.h"
#include "runtime/allocators.h"

namespace ortlane::ort {
namespace {

class OrtStorage final : public Storage {
 public:
  explicit OrtStorage(Owned<OrtValue> value) : value_(std::move(value)) {}
  ~OrtStorage() override {
    if (origin_.abandoned()) static_cast<void>(value_.release());
  }

 private:
  platform::Origin origin_;
  Owned<OrtValue> value_;
};

/// Older releases make tensors by ONNX's numbers for types, whatever their header says.
bool takes_onnx_numbers() {
  const auto value = make<OrtValue>(api().CreateTensorAsOrtValue, default_allocator(), nullptr, 0U,
                                    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2);
  const auto info = make<OrtTensorTypeAndShapeInfo>(api().GetTensorTypeAndShape, value.get());
  return get<ONNXTensorElementDataType>(api().GetTensorElementType, info.get()) !=
         ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2;
}

ONNXTensorElementDataType type_to_create(DType dtype) {
  const auto in_onnx = static_cast<ONNXTensorElementDataType>(dtype);
  const auto in_header = to_element_type(dtype);
  if (in_onnx == in_header) return in_header;
  static const bool by_onnx = takes_onnx_numbers();
  return by_onnx ? in_onnx : in_header;
}

Owned<OrtValue> strings_to_ort(const TensorView& tensor) {
  auto value =
      make<OrtValue>(api().CreateTensorAsOrtValue, default_allocator(), tensor.shape().data(),
                     tensor.shape().size(), ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  std::size_t index = 0;
  // By length, not as C strings, so that text with a zero byte stays whole.
  for (const std::string& text : tensor.values<std::string>()) {
    std::ranges::copy(text, get<char*>(api().GetResizedStringTensorElementBuffer, value.get(),
                                       index++, text.size()));
  }
  return value;
}

Tensor strings_from_ort(const OrtValue* value, Shape shape) {
  Tensor tensor = Tensor::empty(DType::string, std::move(shape));
  std::size_t index = 0;
  for (std::string& text : tensor.values<std::string>()) {
    text.resize(get<std::size_t>(api().GetStringTensorElementLength, value, index));
    check(api().GetStringTensorElement(value, text.size(), index++, text.data()));
  }
  return tensor;
}

/// The C API cannot create an empty sequence, but it can run a model that returns one.
Owned<OrtValue> empty_sequence(DType dtype) {
  using wire::bytes_field;
  using wire::integer_field;
  const auto element = static_cast<std::uint64_t>(dtype);
  const auto attribute = bytes_field(proto::kAttributeName, "dtype") +
                         integer_field(proto::kAttributeInteger, element) +
                         integer_field(proto::kAttributeType, proto::kIntegerType);
  const auto node = bytes_field(proto::kNodeOutput, "s") +
                    bytes_field(proto::kNodeOperator, "SequenceEmpty") +
                    bytes_field(proto::kNodeAttribute, attribute);
  const auto tensor = bytes_field(proto::kTypeTensor, integer_field(proto::kTypeElement, element));
  const auto type = bytes_field(proto::kTypeSequence, bytes_field(proto::kTypeElement, tensor));
  const auto port = bytes_field(proto::kPortName, "s") + bytes_field(proto::kPortType, type);
  const auto model = onnx::model_of(bytes_field(proto::kGraphNode, node) +
                                    bytes_field(proto::kGraphName, "empty") +
                                    bytes_field(proto::kGraphOutput, port));

  const auto options = make<OrtSessionOptions>(api().CreateSessionOptions);
  check(api().SetIntraOpNumThreads(options.get(), 1));
  const auto session = make<OrtSession>(api().CreateSessionFromArray, environment(), model.data(),
                                        model.size(), options.get());
  const char* const name = "s";
  return make<OrtValue>(api().Run, session.get(), nullptr, nullptr, nullptr, 0U, &name, 1U);
}

Owned<OrtValue> value_to_ort(const Value& value, const Port& port) {
  if (value.kind() == Value::Kind::tensor) return to_ort(value.tensor().view());
  std::vector<Owned<OrtValue>> parts;
  if (value.kind() == Value::Kind::map) {
    parts.push_back(to_ort(value.map_keys().view()));
    parts.push_back(to_ort(value.map_values().view()));
  } else {
    for (const auto& item : value.items()) parts.push_back(value_to_ort(item, port));
  }
  if (parts.empty() && port.key_dtype != DType::undefined) {
    fail(ErrorCode::unsupported,
         "Input {} is an empty sequence of maps, which ONNX Runtime's C API "
         "cannot make. Give it at least one map.",
         quote(port.name));
  }
  if (parts.empty()) return empty_sequence(port.dtype);
  std::vector<const OrtValue*> pointers;
  pointers.reserve(parts.size());
  for (const auto& part : parts) pointers.push_back(part.get());
  return make<OrtValue>(api().CreateValue, pointers.data(), pointers.size(),
                        value.kind() == Value::Kind::map ? ONNX_TYPE_MAP : ONNX_TYPE_SEQUENCE);
}

Tensor tensor_from_ort(Owned<OrtValue> value, Location location) {
  TensorView view = view_of(value.get(), location);
  if (view.dtype() == DType::string) return strings_from_ort(value.get(), view.shape());
  return {std::move(view), std::make_shared<OrtStorage>(std::move(value))};
}

}  // namespace

TensorView view_of(const OrtValue* value, Location location) {
  const auto info = make<OrtTensorTypeAndShapeInfo>(api().GetTensorTypeAndShape, value);
  const auto dtype =
      to_dtype(get<ONNXTensorElementDataType>(api().GetTensorElementType, info.get()));
  Shape shape(get<std::size_t>(api().GetDimensionsCount, info.get()));
  check(api().GetDimensions(info.get(), shape.data(), shape.size()));
  return {get<const void*>(api().GetTensorData, value), dtype, std::move(shape), location};
}

Owned<OrtValue> to_ort(const TensorView& tensor) {
  if (tensor.dtype() == DType::string) return strings_to_ort(tensor);
  return make<OrtValue>(api().CreateTensorWithDataAsOrtValue, memory_info(tensor.location()),
                        const_cast<void*>(tensor.data()), tensor.size_bytes(),
                        tensor.shape().data(), tensor.shape().size(),
                        type_to_create(tensor.dtype()));
}

Owned<OrtValue> to_ort(const Input& input, const Port& port) {
  if (input.kind() == Value::Kind::tensor) return to_ort(input.tensor());
  return value_to_ort(input.value(), port);
}

Value from_ort(Owned<OrtValue> value, Location location) {
  if (!value || get<int>(api().HasValue, value.get()) == 0) return {};
  if (get<int>(api().IsTensor, value.get()) != 0)
    return tensor_from_ort(std::move(value), location);
  const auto part = [&](std::size_t index) {
    return from_ort(
        make<OrtValue>(api().GetValue, value.get(), static_cast<int>(index), default_allocator()));
  };
  const auto type = get<ONNXType>(api().GetValueType, value.get());
  if (type == ONNX_TYPE_MAP) return Value::map(part(0).tensor(), part(1).tensor());
  if (type != ONNX_TYPE_SEQUENCE) {
    fail(ErrorCode::unsupported,
         "An output is a sparse or opaque value, which ortlane cannot pass. Ask for the others.");
  }
  std::vector<Value> items(get<std::size_t>(api().GetValueCount, value.get()));
  for (std::size_t index = 0; index < items.size(); ++index) items[index] = part(index);
  return Value::sequence(std::move(items));
}

}  // namespace ortlane::ort
