#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "onnx/structure.h"
#include "runtime/model_source.h"

namespace ortlane {

/// A model's structure, with every file that it was read from.
struct ParsedModel {
  Structure structure;
  std::vector<std::shared_ptr<const DataFile>> files;  ///< The model's own is first.

  /// Throws `WeightError`.
  void check_unchanged() const;
  /// For keys in the cache: text that changes when the weights do. Empty if none is sure to.
  std::string identity() const;
};

/// Throws as `read_structure` does.
ParsedModel parse_model(const ModelSource& source);

/// The name by which `reading_files` refers to a file: its resolved path, without the first slash.
/// ONNX Runtime refuses absolute locations and links, and `Locations` has done the checking.
std::string location_of(const DataFile& file);

/// The model as ONNX Runtime can read it, with its weights where they are.
ModelSource reading_files(const ModelSource& source, const Structure& structure);

/// The model for a session that is handed all its weights. It depends on no file of the user's.
ModelSource without_files(const ModelSource& source, const Structure& structure);

}  // namespace ortlane
