#pragma once

// The numbers that onnx.proto gives to its fields.

#include <cstdint>

namespace ortlane::proto {

using Field = std::uint32_t;

// ModelProto
constexpr Field kModelVersion = 1;
constexpr Field kModelGraph = 7;  ///< A second one is merged into the first.
constexpr Field kModelOpset = 8;
constexpr Field kModelMetadata = 14;
constexpr Field kModelFunction = 25;

// OperatorSetIdProto
constexpr Field kOpsetDomain = 1;
constexpr Field kOpsetVersion = 2;

// FunctionProto
constexpr Field kFunctionName = 1;
constexpr Field kFunctionInput = 4;
constexpr Field kFunctionOutput = 5;
constexpr Field kFunctionNode = 7;
constexpr Field kFunctionDomain = 10;
constexpr Field kFunctionDefault = 11;
constexpr Field kFunctionOverload = 13;

// GraphProto
constexpr Field kGraphNode = 1;
constexpr Field kGraphName = 2;
constexpr Field kGraphInitializer = 5;
constexpr Field kGraphInput = 11;
constexpr Field kGraphOutput = 12;
constexpr Field kGraphValueInfo = 13;
constexpr Field kGraphSparseInitializer = 15;

// NodeProto
constexpr Field kNodeInput = 1;
constexpr Field kNodeOutput = 2;
constexpr Field kNodeName = 3;
constexpr Field kNodeOperator = 4;
constexpr Field kNodeAttribute = 5;
constexpr Field kNodeDomain = 7;
constexpr Field kNodeOverload = 8;

// AttributeProto
constexpr Field kAttributeName = 1;
constexpr Field kAttributeInteger = 3;
constexpr Field kAttributeTensor = 5;
constexpr Field kAttributeGraph = 6;
constexpr Field kAttributeTensors = 10;
constexpr Field kAttributeGraphs = 11;
constexpr Field kAttributeType = 20;
constexpr Field kAttributeReference = 21;
constexpr Field kAttributeSparse = 22;
constexpr Field kAttributeSparses = 23;

// ValueInfoProto, and the messages of its type
constexpr Field kPortName = 1;
constexpr Field kPortType = 2;
constexpr Field kTypeTensor = 1;
constexpr Field kTypeSequence = 4;
constexpr Field kTypeElement = 1;
constexpr Field kTypeShape = 2;
constexpr Field kShapeDimension = 1;
constexpr Field kDimensionSize = 1;
constexpr Field kDimensionName = 2;

// TensorProto
constexpr Field kTensorDims = 1;
constexpr Field kTensorType = 2;
constexpr Field kTensorSegment = 3;
constexpr Field kTensorFloats = 4;
constexpr Field kTensorInt32s = 5;  ///< Also the bits of float16.
constexpr Field kTensorStrings = 6;
constexpr Field kTensorInt64s = 7;
constexpr Field kTensorName = 8;
constexpr Field kTensorRaw = 9;
constexpr Field kTensorDoubles = 10;
constexpr Field kTensorUint64s = 11;
constexpr Field kTensorExternal = 13;
constexpr Field kTensorLocation = 14;

// StringStringEntryProto
constexpr Field kEntryKey = 1;
constexpr Field kEntryValue = 2;

// SparseTensorProto
constexpr Field kSparseValues = 1;
constexpr Field kSparseIndices = 2;
constexpr Field kSparseDims = 3;

constexpr std::uint64_t kIntegerType = 2;  ///< A value of `kAttributeType`.

/// The field that holds the data of an attribute whose `AttributeType` is `type`. It is 0 for the
/// types that are not parsed.
constexpr Field attribute_field(int type) {
  // From FLOAT to INTS, and for GRAPHS, the field's number is the type's plus one.
  return (type >= 1 && type <= 7) || type == 10 ? type + 1 : 0;
}

}  // namespace ortlane::proto
