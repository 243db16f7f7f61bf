#pragma once

#include <vector>

#include "ortlane/export.h"
#include "ortlane/model.h"
#include "ortlane/options.h"

namespace ortlane {

/// Models in a chain, whose values stay on the device between them. It is a `Model` in every way,
/// and may be kept as one. It shares its models' weights, and goes on working after they close.
class ORTLANE_API Pipeline : public Model {
 public:
  /// An input is fed by what `options.wires` says, else by the latest earlier output of its name,
  /// else by the caller. Options of loading, such as `device`, belong to the models.
  explicit Pipeline(const std::vector<Model>& models, const Options& options = {});
};

}  // namespace ortlane
