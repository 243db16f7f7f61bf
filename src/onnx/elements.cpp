#include <bit>

#include "core/dtypes.h"
#include "core/storage.h"
#include "onnx/graph_io.h"
#include "onnx/proto.h"

namespace ortlane::onnx {
namespace {

/// The little-endian elements of a `TensorProto`, of `width` bytes each.
std::string stored_bytes(std::string_view message, std::size_t width) {
  if (const auto raw = wire::find_field(message, proto::kTensorRaw, wire::Type::bytes)) {
    return std::string(raw->bytes);
  }
  std::string bytes;
  for (wire::Reader reader(message); const auto field = reader.next();) {
    const bool is_fixed =
        field->number == proto::kTensorFloats || field->number == proto::kTensorDoubles;
    const bool is_varint = field->number == proto::kTensorInt32s ||
                           field->number == proto::kTensorInt64s ||
                           field->number == proto::kTensorUint64s;
    if (!is_fixed && !is_varint) continue;
    if (field->type != wire::Type::bytes) bytes += wire::little_endian(field->integer, width);
    if (is_fixed) bytes += field->bytes;
    for (wire::Reader packed(field->bytes); is_varint && !packed.at_end();) {
      bytes += wire::little_endian(packed.varint(), width);
    }
  }
  return bytes;
}

}  // namespace

std::optional<Tensor> read_elements(const ir::Constant& constant, const Structure& imported) {
  if (constant.tensor.dtype() != DType::undefined) return constant.tensor;
  if (constant.is_sparse || constant.dtype == DType::string || is_packed(constant.dtype))
    return std::nullopt;
  std::string message;
  for (const auto& [offset, size] : constant.source)
    message.append(imported.skeleton, offset, size);
  std::string bytes = stored_bytes(message, bit_width(constant.dtype) / 8);
  if (constant.source.empty()) {  // The numbers of an attribute.
    for (const std::int64_t each : constant.integers)
      bytes += wire::little_endian(each, sizeof each);
    for (const double each : constant.floats) {
      bytes += wire::little_endian(std::bit_cast<std::uint32_t>(static_cast<float>(each)),
                                   sizeof(float));
    }
  }
  if (bytes.size() != tensor_bytes(constant.dtype, constant.shape)) return std::nullopt;
  to_host_order(std::as_writable_bytes(std::span(bytes)), constant.dtype);
  return Tensor::copy_of({bytes.data(), constant.dtype, constant.shape});
}

}  // namespace ortlane::onnx
