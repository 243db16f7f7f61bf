#pragma once

#include <string>

#include "onnx/messages.h"
#include "onnx/proto.h"

namespace ortlane {

/// y = -x, for two floats.
inline std::string negation_model() {
  using wire::bytes_field;
  using wire::integer_field;
  const auto shape = bytes_field(proto::kShapeDimension, integer_field(proto::kDimensionSize, 2));
  const auto element =
      integer_field(proto::kTypeElement, static_cast<std::uint64_t>(DType::float32));
  const auto type =
      bytes_field(proto::kPortType,
                  bytes_field(proto::kTypeTensor, element + bytes_field(proto::kTypeShape, shape)));
  const auto node = bytes_field(proto::kNodeInput, "x") + bytes_field(proto::kNodeOutput, "y") +
                    bytes_field(proto::kNodeOperator, "Neg");
  return onnx::model_of(
      bytes_field(proto::kGraphNode, node) + bytes_field(proto::kGraphName, "doctor") +
      bytes_field(proto::kGraphInput, bytes_field(proto::kPortName, "x") + type) +
      bytes_field(proto::kGraphOutput, bytes_field(proto::kPortName, "y") + type));
}

}  // namespace ortlane
