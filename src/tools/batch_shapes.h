#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "ortlane/model.h"

namespace ortlane {

/// The rows in the shapes of a model's inputs.
class BatchShapes {
 public:
  /// A model that batches knows its axes. For another they are what `stated` says, else an open
  /// first dimension, else one that has the name of such a dimension.
  BatchShapes(const Model& model, const std::map<std::string, std::optional<int>>& stated);

  /// `shapes`, and the declared shapes that leave nothing else open, each with `rows` rows.
  Shapes with_rows(Shapes shapes, std::int64_t rows) const;
  /// 1 if no input has rows.
  std::int64_t rows_in(const Inputs& inputs) const;
  /// Nothing for an input without rows.
  std::optional<std::size_t> axis_of(const std::string& input) const {
    return axes_.contains(input) ? std::optional(axes_.at(input)) : std::nullopt;
  }

 private:
  std::vector<Port> ports_;
  std::map<std::string, std::size_t> axes_;
};

}  // namespace ortlane
