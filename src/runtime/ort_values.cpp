#include "runtime/ort_values.h"

#include <algorithm>
#include <map>
#include <span>

#include "core/dtypes.h"
#include "core/storage.h"
#include "core/text.h"
#include "onnx/proto.h"
#include "onnx/structure.h"
#include "platform/lifetime.h"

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

DType element_type(const OrtTensorTypeAndShapeInfo* info) {
  return to_dtype(get<ONNXTensorElementDataType>(api().GetTensorElementType, info));
}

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
  const auto model =
      model_around(bytes_field(proto::kGraphNode, node) + bytes_field(proto::kGraphName, "empty") +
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
  const DType dtype = element_type(info.get());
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

namespace {

/// ONNX Runtime returns text without its length, which matters if it holds a NUL. But it asks the
/// caller's allocator for exactly that length and one more.
class TextAllocator : public OrtAllocator {
 public:
  TextAllocator() : OrtAllocator{} {
    version = ORT_API_VERSION;
    Alloc = [](OrtAllocator* self, std::size_t bytes) -> void* {
      std::vector<char> block(std::max<std::size_t>(bytes, 1));
      char* start = block.data();
      static_cast<TextAllocator*>(self)->blocks_.emplace(start, std::move(block));
      return start;
    };
    Free = [](OrtAllocator* /*self*/, void* /*memory*/) {};
    Info = [](const OrtAllocator* /*self*/) {
      OrtAllocator* usual = default_allocator();
      return usual->Info(usual);
    };
  }

  std::string text_at(const char* start) const {
    return start != nullptr ? std::string(start, blocks_.at(start).size() - 1) : "";
  }

 private:
  std::map<const char*, std::vector<char>> blocks_;
};

/// Calls a function that returns a string from an allocator.
template <class Function, class... Arguments>
std::string get_text(Function function, Arguments... arguments) {
  TextAllocator allocator;
  return allocator.text_at(get<char*>(function, arguments..., &allocator));
}

std::optional<std::vector<Dimension>> read_shape(const OrtTensorTypeAndShapeInfo* info) {
  if (!api().TensorTypeAndShape_HasShape(info)) return std::nullopt;
  const auto rank = get<std::size_t>(api().GetDimensionsCount, info);
  Shape sizes(rank);
  std::vector<const char*> names(rank);
  check(api().GetDimensions(info, sizes.data(), rank));
  check(api().GetSymbolicDimensions(info, names.data(), rank));
  std::vector<Dimension> shape(rank);
  for (std::size_t axis = 0; axis < rank; ++axis) {
    shape[axis] = {std::max<std::int64_t>(sizes[axis], -1), names[axis]};
  }
  return shape;
}

/// Fills in `port` from the inside out, so that the outermost type sets its kind. Returns the
/// type's name.
std::string read_type(const OrtTypeInfo* type, Port& port) {
  const auto read_inner = [&](auto function, const auto* info) {
    return read_type(make<OrtTypeInfo>(function, info).get(), port);
  };
  const auto kind = get<ONNXType>(api().GetOnnxTypeFromTypeInfo, type);
  if (kind == ONNX_TYPE_TENSOR || kind == ONNX_TYPE_SPARSETENSOR) {
    const auto* info = get<const OrtTensorTypeAndShapeInfo*>(api().CastTypeInfoToTensorInfo, type);
    port.kind = kind == ONNX_TYPE_TENSOR ? Value::Kind::tensor : Value::Kind::none;
    port.dtype = element_type(info);
    port.shape = read_shape(info);
    return format("{}tensor({})", kind == ONNX_TYPE_TENSOR ? "" : "sparse_", onnx_name(port.dtype));
  }
  if (kind == ONNX_TYPE_OPTIONAL) {
    port.optional = true;
    const auto* info = get<const OrtOptionalTypeInfo*>(api().CastTypeInfoToOptionalTypeInfo, type);
    return format("optional({})", read_inner(api().GetOptionalContainedTypeInfo, info));
  }
  std::string name = "opaque";
  Value::Kind outer = Value::Kind::none;
  if (kind == ONNX_TYPE_SEQUENCE) {
    const auto* info = get<const OrtSequenceTypeInfo*>(api().CastTypeInfoToSequenceTypeInfo, type);
    name = format("seq({})", read_inner(api().GetSequenceElementType, info));
    outer = Value::Kind::sequence;
  } else if (kind == ONNX_TYPE_MAP) {
    const auto* info = get<const OrtMapTypeInfo*>(api().CastTypeInfoToMapTypeInfo, type);
    port.key_dtype = to_dtype(get<ONNXTensorElementDataType>(api().GetMapKeyType, info));
    name = format("map({},{})", onnx_name(port.key_dtype), read_inner(api().GetMapValueType, info));
    outer = Value::Kind::map;
  }
  port.kind = outer;
  port.shape.reset();
  return name;
}

std::vector<Port> read_ports(const OrtSession* session,
                             decltype(OrtApi::SessionGetInputCount) count,
                             decltype(OrtApi::SessionGetInputName) name,
                             decltype(OrtApi::SessionGetInputTypeInfo) type) {
  std::vector<Port> ports(get<std::size_t>(count, session));
  for (std::size_t index = 0; index < ports.size(); ++index) {
    ports[index].name = get_text(name, session, index);
    ports[index].type = read_type(make<OrtTypeInfo>(type, session, index).get(), ports[index]);
  }
  return ports;
}

Metadata read_metadata(const OrtSession* session) {
  const auto owner = make<OrtModelMetadata>(api().SessionGetModelMetadata, session);
  const OrtModelMetadata* all = owner.get();
  Metadata metadata{.producer = get_text(api().ModelMetadataGetProducerName, all),
                    .graph_name = get_text(api().ModelMetadataGetGraphName, all),
                    .domain = get_text(api().ModelMetadataGetDomain, all),
                    .description = get_text(api().ModelMetadataGetDescription, all),
                    .graph_description = get_text(api().ModelMetadataGetGraphDescription, all),
                    .version = get<std::int64_t>(api().ModelMetadataGetVersion, all),
                    .custom = {}};
  TextAllocator allocator;
  char** keys = nullptr;
  const auto count =
      get<std::int64_t>(api().ModelMetadataGetCustomMetadataMapKeys, all, &allocator, &keys);
  for (const char* start : std::span(keys, count)) {
    const std::string key = allocator.text_at(start);
    std::string& value = metadata.custom[key];
    if (key.find('\0') != std::string::npos) continue;  // It cannot be looked up.
    value = allocator.text_at(
        get<char*>(api().ModelMetadataLookupCustomMetadataMap, all, &allocator, start));
  }
  return metadata;
}

}  // namespace

Signature read_signature(const OrtSession* session) {
  const OrtApi& c = api();
  Signature signature{
      read_ports(session, c.SessionGetInputCount, c.SessionGetInputName, c.SessionGetInputTypeInfo),
      read_ports(session, c.SessionGetOverridableInitializerCount,
                 c.SessionGetOverridableInitializerName,
                 c.SessionGetOverridableInitializerTypeInfo),
      read_ports(session, c.SessionGetOutputCount, c.SessionGetOutputName,
                 c.SessionGetOutputTypeInfo),
      read_metadata(session)};
  for (auto& port : signature.initializers) port.optional = true;
  return signature;
}

Placement read_placement(const OrtSession* session, const Signature& signature) {
  Placement placement;
  const OrtEpAssignedSubgraph* const* groups = nullptr;
  const auto group_count =
      get<std::size_t>(api().Session_GetEpGraphAssignmentInfo, session, &groups);
  for (std::size_t part = 0; part < group_count; ++part) {
    const OrtEpAssignedSubgraph* group = groups[part];
    const std::string provider = get<const char*>(api().EpAssignedSubgraph_GetEpName, group);
    const OrtEpAssignedNode* const* nodes = nullptr;
    const auto node_count = get<std::size_t>(api().EpAssignedSubgraph_GetNodes, group, &nodes);
    for (const auto* node : std::span(nodes, node_count)) {
      placement.nodes.push_back({get<const char*>(api().EpAssignedNode_GetName, node),
                                 get<const char*>(api().EpAssignedNode_GetDomain, node),
                                 get<const char*>(api().EpAssignedNode_GetOperatorType, node),
                                 provider == "CPUExecutionProvider", provider, part});
    }
  }

  // ONNX Runtime does not say where it wants an overridden initializer. If that is the host, the
  // capture fails and the request runs eagerly.
  placement.host_feeds.resize(signature.feed_count());
  std::vector<const OrtMemoryInfo*> places(signature.inputs.size());
  if (!places.empty()) {
    check(api().SessionGetMemoryInfoForInputs(session, places.data(), places.size()));
  }
  for (std::size_t index = 0; index < places.size(); ++index) {
    OrtMemoryInfoDeviceType type{};
    api().MemoryInfoGetDeviceType(places[index], &type);
    placement.host_feeds[index] =
        type == OrtMemoryInfoDeviceType_CPU ||
        api().MemoryInfoGetDeviceMemType(places[index]) != OrtDeviceMemoryType_DEFAULT;
  }
  return placement;
}

}  // namespace ortlane::ort
