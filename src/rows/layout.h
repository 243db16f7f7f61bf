#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace ortlane {

/// Where each port has its rows: on an axis of exactly that size, or nowhere.
struct RowLayout {
  std::vector<std::optional<int>> feeds;    ///< For each of the signature's.
  std::vector<std::optional<int>> outputs;  ///< One without rows depends on no feed that has them.
  std::int64_t fixed_rows = 0;              ///< The only batch size that the model takes, if any.
  /// For each output, whether it depends on the rows and has no axis for them. A call that asks for
  /// such an output must run alone.
  std::vector<bool> unsplittable{};
};

/// Which axes a dimension of `pad` is.
struct PaddedDimension {
  std::string name;
  std::vector<std::int64_t> sizes;        ///< Ascending.
  std::vector<std::vector<int>> feeds;    ///< For each of the signature's, its axes of that size.
  std::vector<std::vector<int>> outputs;  ///< The same for the outputs, which are trimmed there.
};

}  // namespace ortlane
