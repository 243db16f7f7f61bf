#include "runtime/introspection.h"

#include <algorithm>
#include <map>
#include <span>

#include "core/dtypes.h"
#include "core/text.h"

namespace ortlane::ort {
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

DType element_type(const OrtTensorTypeAndShapeInfo* info) {
  return to_dtype(get<ONNXTensorElementDataType>(api().GetTensorElementType, info));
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
