#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/text.h"
#include "onnx/structure.h"
#include "ortlane/port.h"
#include "runtime/model_source.h"

namespace ortlane {

using Constants = std::map<std::string, Tensor>;

/// `value` in the type and shape that `input` takes. Throws `invalid_argument` if it does not fit.
Tensor constant_for(const Port& input, const Tensor& value);

/// Turns these inputs into initializers that no call can override, so that the optimiser folds what
/// depends on them. Their values lie in the skeleton, and so count in the cache's key.
void fix_constants(Structure& structure, const Constants& constants);

/// A model's structure, with every file that it was read from.
struct ParsedModel {
  Structure structure;
  std::vector<std::shared_ptr<const DataFile>> files;  ///< The model's own is first.
};

/// Throws as `read_structure` does.
ParsedModel parse_model(const ModelSource& source, Subgraphs subgraphs = Subgraphs::lift_weights);

/// Returns what `open` makes of the source's files, provided that they have not changed since the
/// source found them. A change is also the true cause of whatever else went wrong.
template <class Open>
auto from_one_version(const ModelSource& source, const Open& open) try {
  auto opened = [&] {
    try {
      return open();
    } catch (const Error&) {
      source.files().check_unchanged();
      throw;
    }
  }();
  source.files().check_unchanged();
  return opened;
} catch (const WeightError& fault) {
  fail(ErrorCode::invalid_model, "{} cannot be loaded. {}", source.name(), fault.what());
}

/// Whether every weight is in a file of the user's, and on Windows all on one drive.
bool can_read_files(const Structure& structure);

/// The model for `map_weights`: ONNX Runtime maps its weights where they are, in named files.
ModelSource reading_files(const ModelSource& source, const Structure& structure);

/// The model for a session that is handed all its weights. It depends on no file of the user's.
ModelSource without_files(const ModelSource& source, const Structure& structure);

}  // namespace ortlane
