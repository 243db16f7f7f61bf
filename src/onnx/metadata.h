#pragma once

#include <map>
#include <string>

#include "onnx/data_file.h"

namespace ortlane {

/// The `metadata_props` of the `ModelProto` in a file. Damage throws `invalid_model`.
std::map<std::string, std::string> read_custom_metadata(const DataFile& model);

}  // namespace ortlane
