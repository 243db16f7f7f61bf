#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ortlane/dtype.h"
#include "ortlane/export.h"
#include "ortlane/value.h"

namespace ortlane {

struct Dimension {
  std::int64_t size = -1;  ///< -1 when the model leaves it open.
  std::string name;        ///< A hint only: models reuse one name for different sizes.
};

/// An input or output, as the model declares it.
struct Port {
  std::string name;
  /// In ONNX's notation, such as "tensor(float)" or "seq(map(string,tensor(float)))".
  std::string type;
  /// `none` for what ortlane cannot carry: sparse and opaque values.
  Value::Kind kind = Value::Kind::tensor;
  /// Of a tensor, of a sequence's tensors, or of a map's values.
  DType dtype = DType::undefined;
  DType key_dtype = DType::undefined;  ///< Of a map, or of a sequence's maps.
  /// Absent when the model does not state the rank.
  std::optional<std::vector<Dimension>> shape;
  /// An optional, or an initializer that a call may override. Such an input may be left out.
  bool optional = false;
};

/// Such as "float16 [batch,112,8,8]".
ORTLANE_API std::string describe(const Port& port);

struct Metadata {
  std::string producer;
  std::string graph_name;
  std::string domain;
  std::string description;
  std::string graph_description;
  std::int64_t version = 0;
  std::map<std::string, std::string> custom;
};

}  // namespace ortlane
